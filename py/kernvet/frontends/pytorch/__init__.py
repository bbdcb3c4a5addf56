"""PyTorch functions as programs."""
