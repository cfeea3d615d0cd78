"""Regions, and sampling on their locations."""
