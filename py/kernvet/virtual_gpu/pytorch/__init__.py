"""PyTorch's `cuda` device. `native` and `runtime` are put in place around `torch._C`, and the rest after `torch`."""
