"""Kernels written as formulas over a value domain, so that the prover is tested with no compiler."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from kernvet.prove.goals import Goals
from kernvet.prove.symbolic import run_both
from kernvet.spec import dtypes
from kernvet.spec.assume import assumptions
from kernvet.spec.case import Buffer, Case, Role
from kernvet.spec.kernel import Kernel, Language
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op
from kernvet.values.outcome import Outcome


def _binary(op, swapped=False):
    def method(self, other):
        other = self.like(other)
        return other.apply(op, self) if swapped else self.apply(op, other)

    return method


class Tensor:
    """A value with operators. Any other `Op` is a method of its lower-case name."""

    def __init__(self, domain, value):
        self.domain, self.value = domain, value

    def like(self, other):
        return other if isinstance(other, Tensor) else self._wrap(np.array(other, self.value.dtype))

    def apply(self, op, *others):
        return self._wrap(self.domain.apply(op, self.value, *(self.like(other).value for other in others)))

    def __getattr__(self, name):
        return lambda *others: self.apply(Op[name.upper()], *others)

    def __getitem__(self, index):
        return self._wrap(self.domain.rearrange(lambda cells: cells[index], self.value))

    def fold(self, op=Op.ADD):
        return self._wrap(self.domain.reduce(op, self.value))[..., None]

    def to(self, name):
        return self._wrap(self.domain.convert(self.value, dtypes.BY_NAME[name]))

    def view(self, name):
        return self._wrap(self.value.view(dtypes.BY_NAME[name]))

    def where(self, condition, otherwise):
        return self._wrap(self.domain.select(condition.value, self.value, self.like(otherwise).value))

    def undefined(self):
        return self._wrap(self.domain.undefined(self.value.shape, self.value.dtype))

    def _wrap(self, value):
        return Tensor(self.domain, value)

    def __neg__(self):
        return self.apply(Op.NEG)

    def __invert__(self):
        return self.apply(Op.NOT)

    __add__, __radd__ = _binary(Op.ADD), _binary(Op.ADD, True)
    __sub__, __rsub__ = _binary(Op.SUB), _binary(Op.SUB, True)
    __mul__, __rmul__ = _binary(Op.MUL), _binary(Op.MUL, True)
    __truediv__, __rtruediv__ = _binary(Op.DIV), _binary(Op.DIV, True)
    __and__, __or__, __xor__ = _binary(Op.AND), _binary(Op.OR), _binary(Op.XOR)
    __lshift__, __rshift__ = _binary(Op.SHIFT_LEFT), _binary(Op.SHIFT_RIGHT)
    __lt__, __gt__ = _binary(Op.LT), _binary(Op.LT, True)
    __le__, __ge__ = _binary(Op.LE), _binary(Op.LE, True)


@dataclass
class Formula:
    function: object
    case: Case

    def interpret(self, domain, inputs, deadline=None):
        result = self.function(*(Tensor(domain, inputs[each.name]) for each in self.case.inputs))
        return Outcome({"out": result.value})


@dataclass
class Attempt:
    """Stands in for real runs: a model is confirmed if the exact results are far apart."""

    sides: list
    reason: str | None = None
    proof: object = None
    counterexamples: list = field(default_factory=list)

    @property
    def failed(self):
        return bool(self.counterexamples)

    @property
    def proved(self):
        return self.reason is None and not self.failed

    def search(self):
        return self.failed

    def confirm_lost_rounding(self, why):
        return self.failed

    def replay(self, assignment):
        inputs = {each.name: np.ones(each.shape, each.dtype) for each in self.sides[0].case.inputs}
        for (name, index), value in assignment.items():
            inputs[name].flat[index] = value
        ours, theirs = (side.interpret(EXACT, inputs).outputs["out"] for side in self.sides)
        if dtypes.is_float(ours.dtype):
            agree = np.allclose(ours.astype(float), theirs.astype(float), rtol=1e-3, atol=1e-5, equal_nan=True)
        else:
            agree = np.array_equal(ours, theirs)
        if not agree:
            self.counterexamples.append(assignment)
        return self.failed


def attempt(ours, theirs, shape=(2,), dtype="f32", assume=(), seconds=60):
    """The inputs are the parameters of `theirs`. `shape` is that of all, or a dict."""
    names = theirs.__code__.co_varnames[: theirs.__code__.co_argcount]
    shapes = shape if isinstance(shape, dict) else dict.fromkeys(names, shape)
    case = Case("", tuple(Buffer(name, Role.IN, dtypes.BY_NAME[dtype], shapes[name]) for name in names))
    sample = Formula(ours, case).interpret(EXACT, {each.name: np.ones(each.shape, each.dtype) for each in case.inputs})
    result = sample.outputs["out"]
    case = dataclasses.replace(case, parameters=(*case.parameters, Buffer("out", Role.OUT, result.dtype, result.shape)))
    found, deadline = Attempt([Formula(ours, case), Formula(theirs, case)]), Deadline.after(seconds)
    assumed = assumptions(Kernel(Language.CUDA, "formula", assume=tuple(assume)), case)
    goals = Goals(run_both(*found.sides, {}, deadline), assumed, found, 0, deadline)
    found.reason = goals.why_unproved()
    found.proof = goals.proof
    return found
