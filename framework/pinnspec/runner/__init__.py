"""Training as a stored run: in this process, in the background, or on a cluster."""
