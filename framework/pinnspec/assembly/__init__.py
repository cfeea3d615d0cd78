"""Residual batches and the objective: the only code that applies loss weights."""
