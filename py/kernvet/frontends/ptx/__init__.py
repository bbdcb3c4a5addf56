"""Ready-made PTX, and what the front ends that produce PTX share."""
