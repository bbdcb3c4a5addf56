"""Lowers one call of an ATen operator to HLO, by PyTorch's decompositions and one table of rules."""

from kernvet.frontends.pytorch.lowering.calls import lower, written_tensors

__all__ = ["lower", "written_tensors"]
