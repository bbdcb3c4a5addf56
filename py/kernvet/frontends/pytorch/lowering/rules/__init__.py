"""The table of operators that are lowered by hand. It comes before PyTorch's decompositions."""

from kernvet.frontends.pytorch.lowering.rules import (  # noqa: F401
    contractions,
    creation,
    elementwise,
    indexing,
    interpolation,
    movement,
    norms,
    pooling,
    reductions,
    scans,
    sorting,
)
from kernvet.frontends.pytorch.lowering.rules.table import RULES

__all__ = ["RULES"]
