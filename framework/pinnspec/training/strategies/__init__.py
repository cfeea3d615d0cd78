"""Strategies that decide what each round trains."""
