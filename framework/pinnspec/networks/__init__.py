"""Networks that propagate derivatives in the forward pass (Taylor-mode differentiation)."""
