"""Rewrites of symbolic expressions, one pass per module."""
