"""How trainable weights give each task its network."""
