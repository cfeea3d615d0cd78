"""Time slabs: one network for each stretch of an initial-value problem, started from the one before."""
