"""Point samplers."""
