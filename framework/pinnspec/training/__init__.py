"""The training loop and its results."""
