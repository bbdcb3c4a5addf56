"""The worker's side of `torch_kernel`: runs a function on the virtual GPU, and records what it does."""
