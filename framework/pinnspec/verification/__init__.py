"""The evidence on a finished run: errors and the verdict."""
