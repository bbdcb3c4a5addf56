"""The hunt over a user's kernel."""

from kernvet.hunt.kernels.target import KernelTarget

__all__ = ["KernelTarget"]
