"""Triton to PTX, with no GPU, no driver and no torch."""

from kernvet.frontends.triton.program import cases, configured, load

__all__ = ["cases", "configured", "load"]
