"""PyTorch functions. They run for real on the virtual GPU, in a worker, and their traces are bounded and proved."""
