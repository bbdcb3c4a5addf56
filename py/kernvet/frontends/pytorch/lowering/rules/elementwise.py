"""Element-wise operators. PyTorch's decompositions have promoted the operands of a prim already."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND as PROMOTION
from torch._prims_common import elementwise_dtypes

from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, prims, rule
from kernvet.frontends.pytorch.lowering.traced import Number, broadcast, constant, convert, emit, full, read, widened

_OPCODES = {
    **{name: name for name in ("acos", "acosh", "add", "asin", "asinh", "atan2", "atanh", "cosh", "erf", "exp2")},
    **{name: name for name in ("log", "log2", "maximum", "minimum", "rsqrt", "sinh", "sqrt", "tan", "tanh")},
    **{f"bitwise_{name}": name for name in ("and", "not", "or", "xor")},
    "cos": "cosine",
    "div": "divide",
    "exp": "exponential",
    "expm1": "exponential-minus-one",
    "log1p": "log-plus-one",
    "mul": "multiply",
    "neg": "negate",
    "shift_left": "shift-left",
    "sin": "sine",
    "sub": "subtract",
}
_ROUNDINGS = {"ceil": "ceil", "floor": "floor", "round": "round-nearest-even"}


def _alike(*operands: Tensor | Number, dtype: torch.dtype | None = None) -> list[Tensor]:
    """As tensors of one shape and type."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if dtype is None:
        types = {tensor.dtype for tensor in tensors}
        dtype = types.pop() if len(types) == 1 else _promoted(*operands)
    shapes = {tensor.shape for tensor in tensors}
    dims = shapes.pop() if len(shapes) == 1 else torch.broadcast_shapes(*shapes)
    return [broadcast(convert(x, dtype) if isinstance(x, Tensor) else constant(x, dtype), dims) for x in operands]


def _promoted(*operands: Tensor | Number, kind: PROMOTION = PROMOTION.DEFAULT) -> torch.dtype:
    return elementwise_dtypes(*operands, type_promotion_kind=kind)[1]


def apply(opcode: str, *operands: Tensor | Number) -> Tensor:
    return emit(opcode, *_alike(*operands))


def compare(direction: str, left: Tensor | Number, right: Tensor | Number) -> Tensor:
    return emit("compare", *_alike(left, right), direction=direction)


def _promote_and_compare(direction: str, left: Tensor, right: Tensor | Number) -> Tensor:
    # The decomposition compares a bf16 with 0.1 in f32, where PyTorch's kernels first round 0.1 to bf16.
    return compare(direction, *_alike(left, right, dtype=_promoted(left, right)))


@rule(prims.where)
def select(condition: Tensor, if_true: Tensor | Number, if_false: Tensor | Number) -> Tensor:
    choices = _alike(if_true, if_false)
    dims = max(condition.shape, choices[0].shape, key=len)
    return emit("select", *(broadcast(each, dims) for each in (condition, *choices)))


def is_nan(x: Tensor) -> Tensor:
    return compare("NE", x, x)


def _round(opcode: str, x: Tensor) -> Tensor:
    return emit(opcode, x) if x.dtype.is_floating_point else x


def _ignoring_nan(opcode: str, first: Tensor, second: Tensor) -> Tensor:
    first, second = _alike(first, second)
    return select(is_nan(first), second, select(is_nan(second), first, emit(opcode, first, second)))


def _gamma(target: str, x: Tensor) -> Tensor:
    return emit("custom-call", x, shape=read(x).array, custom_call_target=f'"cpu_{target}_ffi"')


RULES.update({getattr(prims, name): partial(apply, opcode) for name, opcode in _OPCODES.items()})
RULES.update({getattr(prims, name): partial(_round, opcode) for name, opcode in _ROUNDINGS.items()})
RULES[prims.lgamma] = partial(_gamma, "lgamma")
# At zero it is an infinity in PyTorch, and NaN in JAX.
RULES[prims.digamma] = lambda x: select(compare("EQ", x, 0), apply("divide", -1, x), _gamma("digamma", x))
RULES.update({prims.fmax: partial(_ignoring_nan, "maximum"), prims.fmin: partial(_ignoring_nan, "minimum")})
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    RULES[getattr(aten, _name)] = RULES[getattr(prims, _name)] = partial(_promote_and_compare, _name.upper())
RULES[prims.convert_element_type] = convert
RULES[prims.atan] = lambda x: apply("atan2", x, 1)
RULES[prims.erfc] = lambda x: apply("subtract", 1, emit("erf", x))
RULES[prims.isfinite] = partial(emit, "is-finite")
RULES[prims.log10] = lambda x: apply("divide", emit("log", x), math.log(10))
RULES[prims.reciprocal] = partial(apply, "divide", 1)
RULES[prims.trunc] = lambda x: select(compare("LT", x, 0), _round("ceil", x), _round("floor", x))


@rule(prims.abs)
def _abs(x: Tensor) -> Tensor:
    return emit("abs", x) if x.dtype.is_signed else x


@rule(prims.sign)
def _sign(x: Tensor) -> Tensor:
    """Unlike HLO's, it is 0 for NaN."""
    if x.dtype == torch.bool:
        return x
    return emit("subtract", convert(compare("GT", x, 0), x.dtype), convert(compare("LT", x, 0), x.dtype))


@rule(prims.signbit)
def _signbit(x: Tensor) -> Tensor:
    order: dict[str, Any] = {"type": "TOTALORDER"} if x.dtype.is_floating_point else {}
    return emit("compare", x, full(x.shape, 0, x.dtype), direction="LT", **order)


@rule(prims.shift_right_arithmetic)
def _shift_right(x: Tensor | Number, amount: Tensor | Number) -> Tensor:
    x, amount = _alike(x, amount)
    return emit("shift-right-arithmetic" if x.dtype.is_signed else "shift-right-logical", x, amount)


RULES[aten.__lshift__] = torch.bitwise_left_shift
RULES[aten.__rshift__] = torch.bitwise_right_shift


@rule(aten.fmod, prims.fmod)
def _fmod(dividend: Tensor | Number, divisor: Tensor | Number) -> Tensor:
    # As in a comparison, a scalar is first rounded to the tensor's type.
    return emit("remainder", *_alike(dividend, divisor, dtype=_promoted(dividend, divisor)))


@rule(aten.remainder)
def _remainder(dividend: Tensor | Number, divisor: Tensor | Number) -> Tensor:
    """It has the divisor's sign, as in Python."""
    rest, divisor = _alike(_fmod(dividend, divisor), divisor, dtype=_promoted(dividend, divisor))
    signs_differ = emit("xor", compare("LT", rest, 0), compare("LT", divisor, 0))
    return select(emit("and", compare("NE", rest, 0), signs_differ), emit("add", rest, divisor), rest)


@rule(prims.pow)
def _pow(base: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    if isinstance(base, Tensor) and not isinstance(exponent, Tensor):
        # The special cases of PyTorch's kernels, besides those of the decomposition.
        if exponent == 3:
            return emit("multiply", emit("multiply", base, base), base)
        if exponent == -0.5:
            return emit("rsqrt", base)
        if exponent in (-1, -2):
            return apply("divide", 1, base if exponent == -1 else emit("multiply", base, base))
    base, exponent = _alike(base, exponent)
    if base.dtype.is_floating_point:
        return emit("power", base, exponent)
    # HLO reads only 6 bits of an integer exponent.
    result, is_unit = full(base.shape, 1, base.dtype), compare("EQ", _abs(base), 1)
    for bit in range(8 * base.dtype.itemsize - base.dtype.is_signed):
        result = select(compare("NE", apply("and", exponent, 1 << bit), 0), emit("multiply", result, base), result)
        base = emit("multiply", base, base)
    return select(emit("or", compare("GE", exponent, 0), is_unit), result, 0)


@rule(prims.hypot)
def _hypot(first: Tensor, second: Tensor) -> Tensor:
    """In f64, where no square of a narrower float overflows."""
    x, y = _alike(first, second, dtype=torch.float64)
    return convert(torch.where(x.isinf() | y.isinf(), math.inf, torch.sqrt(x * x + y * y)), first.dtype)


@rule(aten.sigmoid)
def _sigmoid(x: Tensor) -> Tensor:
    dtype = _promoted(x, kind=PROMOTION.INT_TO_FLOAT)
    return convert(emit("logistic", widened(convert(x, dtype))), dtype)


@rule(aten.mish)
def _mish(x: Tensor) -> Tensor:
    """The decomposition has the threshold of `softplus`, and the kernel has none."""
    wide = widened(x)
    return convert(wide * wide.exp().log1p().tanh(), x.dtype)


# The decompositions take `alpha` only as a keyword.
RULES[aten.add.Scalar] = lambda x, other, alpha: torch.add(x, other, alpha=alpha)
RULES[aten.sub.Scalar] = lambda x, other, alpha: torch.sub(x, other, alpha=alpha)
RULES[aten.rsub.Scalar] = lambda x, other, alpha: aten.sub.Tensor(other, x, alpha=alpha)


@rule(aten.hardshrink_backward, aten.softshrink_backward)
def _shrink_backward(grad: Tensor, x: Tensor, limit: Number) -> Tensor:
    return torch.where(x.abs() <= limit, 0, grad)


@rule(aten.smooth_l1_loss_backward.default)
def _smooth_l1_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    """The decomposition turns NaN into 0."""
    difference = widened(x) - widened(target)
    slope = torch.where(difference.abs() > beta, difference.sign(), difference / beta)
    is_mean = reduction == 1
    return convert(slope * widened(grad) / (x.numel() if is_mean else 1), x.dtype)
