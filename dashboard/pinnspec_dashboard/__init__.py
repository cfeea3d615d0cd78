"""The web dashboard: pages on the Python API, and charts as pure functions."""
