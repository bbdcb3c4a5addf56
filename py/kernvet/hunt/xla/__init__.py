"""The hunt over XLA."""

from kernvet.hunt.xla.target import XlaTarget
from kernvet.hunt.xla.tree import Tree

__all__ = ["Tree", "XlaTarget"]
