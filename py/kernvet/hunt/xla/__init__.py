"""The hunt over XLA."""

from kernvet.hunt.xla.quarry import XlaQuarry
from kernvet.hunt.xla.tree import Tree

__all__ = ["Tree", "XlaQuarry"]
