"""The hunt over a user's kernel."""

from kernvet.hunt.kernels.quarry import KernelQuarry

__all__ = ["KernelQuarry"]
