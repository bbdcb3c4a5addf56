"""Over the reals a softmax may subtract any number. In floats it must be the maximum of everything."""

from collections.abc import Sequence

from kernvet.prove.ir.expressions import REAL, Expr, Node, walk
from kernvet.values.ops import Op


def left_out_of_maxima(roots: Sequence[Expr]) -> list[tuple[str, int]]:
    """The inputs, by name and flat index, that reach an exponent but none of the maxima that exponents use."""
    exponents = [expr.args[0] for expr in walk(roots) if expr.op is Op.EXP]
    direct = list(walk(exponents, lambda expr: () if expr.op is Op.MAX else expr.args))
    covered = set(walk(expr for expr in direct if expr.op is Op.MAX))
    inputs = [expr for expr in direct if expr.op is Node.INPUT and expr.width == REAL]
    return [expr.data for expr in inputs if expr not in covered] if covered else []
