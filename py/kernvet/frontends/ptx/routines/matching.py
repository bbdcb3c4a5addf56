"""Decides which steps are a routine. Compilers rearrange them, so they are known by what they use and what they do.

The steps must depend on the arguments alone, use no constant but the routine's own and plain ones, have each of their
tests go both ways on the samples, and agree with the function on all of those. The first value that does is the result,
so whatever a kernel does to it afterwards stays in view.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernvet.frontends.ptx.routines import samples
from kernvet.frontends.ptx.routines.dataflow import Dataflow, Operation, Value, steps_behind
from kernvet.frontends.ptx.routines.probes import Probe, probe
from kernvet.frontends.ptx.routines.signatures import RoutineSignature
from kernvet.ptx.parse.syntax import Register
from kernvet.spec import dtypes
from kernvet.spec.dtypes import PRED, Array, DType
from kernvet.values.ops import Op

_MOST_ARGUMENTS_TRIED = 16
_LONGEST_TAIL = 4
_MOST_PARTNERS_TRIED = 8
_LEAST_OVERFLOWING_EXPONENT = 1.25
# These call logarithms, whose tests for arguments out of range LLVM leaves in.
_ONE_WAY_TESTS = {Op.ASINH: 2, Op.ATANH: 2, Op.ACOSH: 4}


class Shape(NamedTuple):
    """The result is `±op(before(x))`, or with an `exponent`, a power of x. `before` is an opcode."""

    before: str = "mov"
    negated: bool = False
    exponent: float | None = None


@dataclass(frozen=True)
class Call:
    signature: RoutineSignature
    shape: Shape
    arguments: tuple[Value, ...]
    result: Value
    # The `fma` whose product is the result, if the routine's last multiplication was fused with the caller's sum.
    fused: Operation | None = None
    # A logarithm ends with a select for zero, which compilers move past the caller's steps; and its other operand.
    select: tuple[Operation, Register] | None = None

    @property
    def steps(self) -> list[Operation]:
        return steps_behind([self.result], self.arguments)


def find_calls(dataflow: Dataflow, signatures: Sequence[RoutineSignature]) -> list[Call]:
    calls: dict[Value, Call] = {}
    explained: set[tuple[str, Operation]] = set()
    tried: set[tuple[RoutineSignature, tuple[Value, ...]]] = set()
    for signature, step in itertools.product(signatures, dataflow.steps):
        if step.is_constant or not step.numbers & signature.numbers or (signature.name, step) in explained:
            continue
        for arguments in _candidate_arguments(dataflow, step, signature):
            if (signature, arguments) in tried:
                continue
            tried.add((signature, arguments))
            closure = _closure(dataflow, arguments, signature)
            if found := _calls_in(dataflow, closure, arguments, signature):
                calls = {call.result: call for call in found} | calls
                explained.update((signature.name, each) for each in closure)
                break
    return list(calls.values())


def _is_float_sized(register: Register, dtype: DType) -> bool:
    return register.dtype.itemsize == dtype.itemsize


def _candidate_arguments(
    dataflow: Dataflow, anchor: Operation, signature: RoutineSignature
) -> Iterator[tuple[Value, ...]]:
    """The values that lead to a step with one of the routine's constants, the nearest first."""
    queue = list(anchor.variable_inputs)
    for value in queue:
        if len(queue) < 4 * _MOST_ARGUMENTS_TRIED:
            queue += [each for each in value.step.variable_inputs if each not in queue]
    values = [value for value in queue if _is_float_sized(value.register, signature.dtype)][:_MOST_ARGUMENTS_TRIED]
    if signature.op != Op.ATAN2:
        yield from ((value,) for value in values)
    for value in values if signature.op in samples.BINARY else ():
        closure = _closure(dataflow, (value,), signature)
        made = [Value(step, register) for step in closure for register in step.outputs]
        nearby = {user: None for each in (value, *made) for user in dataflow.users.get(each, ())}
        others = [each for user in nearby for each in user.variable_inputs if each != value and each not in made]
        others += [inner for each in others for inner in each.step.variable_inputs if len(each.step.inputs) == 1]
        others = [each for each in dict.fromkeys(others) if _is_float_sized(each.register, signature.dtype)]
        for other in others[:_MOST_PARTNERS_TRIED]:
            yield from ((value, other), (other, value))


def _closure(dataflow: Dataflow, arguments: Sequence[Value], signature: RoutineSignature) -> list[Operation]:
    """The steps that depend on the arguments alone and use no foreign constant, in order."""
    known = set(arguments)
    found: dict[Operation, None] = {}
    pending = [user.serial for value in arguments for user in dataflow.users.get(value, ())]
    heapq.heapify(pending)
    while pending:
        step = dataflow.steps[heapq.heappop(pending)]
        if step in found or not step.numbers <= signature.numbers or not known.issuperset(step.variable_inputs):
            continue
        if any(step is value.step for value in arguments):
            continue
        # The inner branches of a reduction stray when they are taken with angles that are not meant for them.
        if any(instruction.opcode == "ld" for instruction in step.instructions):
            outputs = [Value(step, register) for register in step.outputs[:1]]
            if not outputs or not _stands_alone(probe(arguments, outputs), signature.dtype, len(arguments)):
                continue
        found[step] = None
        for register in step.outputs:
            known.add(value := Value(step, register))
            for user in dataflow.users.get(value, ()):
                heapq.heappush(pending, user.serial)
    return list(found)


@lru_cache(maxsize=256)
def _stands_alone(code: Probe, dtype: DType, arity: int) -> bool:
    return code.run(samples.few(dtype, arity)) is not None


def _products(dataflow: Dataflow, made: Sequence[Value], dtype: DType) -> dict[Value, Operation]:
    """For each `fma` of two of these values, their product as a value of its own."""
    products = {}
    for step in dict.fromkeys(user for value in made for user in dataflow.users.get(value, ())):
        fma = step.instruction
        if fma is None or fma.guard or fma.name.replace(".ftz", "") != f"fma.rn.{dtypes.name_of(dtype)}":
            continue
        factors = {each: step.inputs[each] for each in fma.operands[1:3] if isinstance(each, Register)}
        if len(factors) == 2 and all(value in made for value in factors.values()):
            multiply = replace(fma, opcode="mul", operands=fma.operands[:3])
            products[Value(replace(step, instruction=multiply, inputs=factors), step.outputs[0])] = step
    return products


def _calls_in(
    dataflow: Dataflow, closure: list[Operation], arguments: tuple[Value, ...], signature: RoutineSignature
) -> list[Call]:
    """There are several where the compiler gave each of the result's users a copy of the last step."""
    if not signature.is_among(frozenset().union(*(step.numbers for step in closure))):
        return []
    made = [Value(step, register) for step in closure for register in step.outputs]
    made = [value for value in made if _is_float_sized(value.register, signature.dtype)]
    products = _products(dataflow, made, signature.dtype)
    candidates = [value for value in made if value.step.fork or len(value.step.outputs) == 1] + list(products)
    candidates.sort(key=lambda value: (value.step.serial, value not in products))
    calls: list[Call] = []
    likely = _likely(probe(arguments, candidates), signature, len(arguments))
    # cosh is right even before its last step, a select that gives infinity where it has overflowed anyway.
    if signature.op is Op.COSH and len(likely) > 1 and _is_select(candidates[likely[1][0]]):
        likely = [likely[1], likely[0], *likely[2:]]
    for position, shape in likely:
        call = Call(signature, shape, arguments, candidates[position], products.get(candidates[position]))
        if not {each.fused or each.result.step for each in calls}.isdisjoint([call.fused, *call.steps]):
            continue
        if any(call.result.step in each.steps for each in calls if signature.op is Op.COSH):
            continue
        if _holds(probe(arguments, [call.result], watches_tests=True), signature, shape, len(arguments)):
            calls.append(_with_select(dataflow, call, closure) if signature.op in samples.LOGARITHMS else call)
    return calls


def _is_select(value: Value) -> bool:
    return value.step.instruction is not None and value.step.instruction.opcode == "selp"


def _as_floats(bits: Array, dtype: DType) -> Array:
    return bits.astype(dtypes.unsigned_of(dtype)).view(dtype)


def _agrees(got: Array, arguments: list[Array], op: Op, shape: Shape) -> bool:
    matters = np.logical_and.reduce([samples.is_normal(each) for each in arguments])
    first = {"mov": np.positive, "neg": np.negative, "abs": np.abs}[shape.before](arguments[0])
    rest = arguments[1:] if shape.exponent is None else [np.full_like(first, shape.exponent)]
    if op in samples.LOGARITHMS:
        matters &= first != 0
    wanted = samples.expected(op, [first, *rest])
    return bool(samples.agree(got, -wanted if shape.negated else wanted)[matters].all())


@lru_cache(maxsize=256)
def _likely(code: Probe, signature: RoutineSignature, arity: int) -> list[tuple[int, Shape]]:
    arguments = samples.few(signature.dtype, arity)
    outputs, _ = code.run(arguments) or ([], 0)
    found = []
    for position, got in enumerate(_as_floats(bits, signature.dtype) for bits in outputs):
        exponent = None
        if signature.op == Op.POW and arity == 1:
            with np.errstate(all="ignore"):
                exponent = float(np.rint(np.log2(np.abs(got[arguments[0] == 2][0])) * 1024) / 1024)
            if not np.isfinite(exponent) or exponent in (0, 1):
                continue
        shapes = (Shape(before, negated, exponent) for before in ("mov", "neg", "abs") for negated in (False, True))
        if shape := next((each for each in shapes if _agrees(got, arguments, signature.op, each)), None):
            found.append((position, shape))
    return found


@lru_cache(maxsize=256)
def _holds(code: Probe, signature: RoutineSignature, shape: Shape, arity: int) -> bool:
    arguments = samples.many(signature, arity)
    run = code.run(arguments)
    # The test for overflow cannot go both ways under a small exponent.
    is_small = shape.exponent is not None and abs(shape.exponent) < _LEAST_OVERFLOWING_EXPONENT
    if run is None or run[1] > is_small + _ONE_WAY_TESTS.get(signature.op, 0):
        return False
    return _agrees(_as_floats(run[0][0], signature.dtype), arguments, signature.op, shape)


def _with_select(dataflow: Dataflow, call: Call, closure: list[Operation]) -> Call:
    """Looks for `x == 0 ? g(log(0)) : g(result)`, which is plain `g(log(x))`."""
    tail = [call.result]
    for value in tail:
        for step in dataflow.users.get(value, ()):
            if step.instruction is None or step.instruction.guard or len(step.outputs) != 1:
                continue
            if step.variable_inputs == [value] and len(tail) <= _LONGEST_TAIL:
                tail.append(Value(step, step.outputs[0]))
            tests = [each for each in step.variable_inputs if each.register.dtype == PRED and each.step in closure]
            if step.instruction.opcode == "selp" and len(tests) == 1 and len(step.variable_inputs) == 2:
                chosen = Value(step, step.outputs[0])
                parts = probe(call.arguments, [chosen, value]), probe([call.result], [value])
                test, signature = probe(call.arguments, tests, watches_tests=True), call.signature
                if _changes_only_zero(*parts, signature, call.shape.negated) and _tests_for_zero(test, signature):
                    return replace(call, select=(step, next(r for r, v in step.inputs.items() if v == value)))
    return call


@lru_cache(maxsize=256)
def _changes_only_zero(whole: Probe, tail: Probe, signature: RoutineSignature, negated: bool) -> bool:
    (arguments,) = samples.few(signature.dtype, 1)
    limit = np.array([np.inf if negated else -np.inf], signature.dtype)
    both, at_limit = whole.run([arguments]), tail.run([limit])
    if both is None or at_limit is None:
        return False
    chosen, passed = both[0]
    return np.array_equal(chosen, np.where(arguments == 0, at_limit[0][0], passed))


@lru_cache(maxsize=256)
def _tests_for_zero(code: Probe, signature: RoutineSignature) -> bool:
    (arguments,) = samples.many(signature, 1)
    outputs, one_way = code.run([arguments]) or ([], 1)
    return not one_way and len(np.unique((outputs[0] == (arguments == 0))[samples.is_normal(arguments)])) == 1
