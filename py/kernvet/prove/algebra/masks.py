"""Reads a hugely negative constant under an exponential as the -inf that it stands for, as attention's masks do."""

from kernvet.prove.ir.expressions import ALGEBRAIC, REAL, Expr, Node, arguments, fold
from kernvet.prove.ir.printing import number_text
from kernvet.prove.ir.reading import Reader
from kernvet.prove.simplify.floats import Special, Split
from kernvet.support.errors import Undecided
from kernvet.values.ops import Op

_HIGHEST = -1e9
_LARGEST_SCALE = 256
_MAY_MASK = frozenset({Node.SELECT, Op.ADD, Op.MAX, Op.EXP})


class Masks:
    def __init__(self, reader: Reader) -> None:
        self._graph = reader.graph
        self._floats = reader.floats
        self._outside: dict[Expr, Split] = {}
        self._inside: dict[Expr, Split] = {}
        self._found: dict[float, None] = {}

    @property
    def assumptions(self) -> list[str]:
        text = "under an exponential the constant {} stands for -inf: what it masks lies far above it"
        return [text.format(number_text(number)) for number in self._found]

    def rewrite(self, *sides: Expr) -> tuple[Expr, ...]:
        """As they are, if either would not stay finite, as when a whole row is masked."""
        try:
            read = [fold(side, self._outside, self._needs, self._compute_outside) for side in sides]
        except Undecided:
            return sides
        finite = tuple(side for side in read if isinstance(side, Expr))
        return finite if self._found and len(finite) == len(sides) else sides

    @staticmethod
    def _needs(expr: Expr) -> tuple[Expr, ...]:
        return expr.args if expr.traits & ALGEBRAIC and expr.op is not Op.EXP else ()

    def _compute_outside(self, expr: Expr) -> Split:
        if expr.op is Op.EXP:
            return fold(expr, self._inside, arguments, self._compute_inside)
        return self._rebuilt(expr, tuple(self._outside[arg] for arg in expr.args)) if self._needs(expr) else expr

    def _compute_inside(self, expr: Expr) -> Split:
        args = tuple(self._inside[arg] for arg in expr.args)
        if expr.op in _MAY_MASK:
            args = tuple(map(self._unmasked, args))
        elif expr.op is Op.SUB:
            args = self._unmasked(args[0]), args[1]
        elif expr.op in (Op.MUL, Op.DIV) and not all(isinstance(arg, Expr) for arg in args):
            ranges = [self._graph.ranges.of(arg) for arg in args if isinstance(arg, Expr)]
            if not ranges or not 1 / _LARGEST_SCALE <= ranges[0].low <= ranges[0].high <= _LARGEST_SCALE:
                raise Undecided("a mask may be scaled down to an ordinary size")
        return self._rebuilt(expr, args)

    def _unmasked(self, value: Split) -> Split:
        if isinstance(value, Expr) and value.is_constant and value.width == REAL and value.data <= _HIGHEST:
            self._found[value.data] = None
            return self._floats.always(Special.BELOW)
        return value

    def _rebuilt(self, expr: Expr, args: tuple[Split, ...]) -> Split:
        if args == expr.args:
            return expr
        if expr.op is Node.SELECT:
            return self._floats.select(*args)
        if isinstance(expr.op, Op) and expr.args[0].width == REAL:
            return self._floats.apply(expr.op, *args)
        finite = tuple(arg for arg in args if isinstance(arg, Expr))
        if len(finite) == len(args):
            return self._graph.remake(expr, finite)
        if expr.op is Node.ROUND:
            return args[0]
        raise Undecided("a mask reaches more than arithmetic")
