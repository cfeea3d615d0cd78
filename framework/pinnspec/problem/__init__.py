"""A problem without a solver: its mathematics, data, tasks and residual blocks."""
