"""Tensor cores: one product, and maps of which lane holds which element."""

from kernvet.ptx.instructions.matrix import mma, moves, tcgen05, wgmma, wmma  # noqa: F401 (importing a family registers it)
