"""A whole run: set-up from a spec, training, checkpoints and verification."""
