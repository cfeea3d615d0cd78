"""Slabs of a PDE in a box: a separable network, trained on a grid by Gauss-Newton steps without a stored Jacobian."""
