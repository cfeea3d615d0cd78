"""A trained solution: evaluation, prediction and export."""
