"""Point samplers and task samplers."""
