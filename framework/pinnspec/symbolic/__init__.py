"""Parses the mathematics of a spec into SymPy expressions."""
