"""Questions to a trained family, answered without retraining: calibration, optimization and propagation."""
