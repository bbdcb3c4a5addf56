"""The arithmetic of every tensor-core instruction: D = A B + C."""

import re
from typing import NamedTuple

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder
from kernvet.ptx.instructions.integer import saturate
from kernvet.ptx.instructions.runs import interleave, transpose
from kernvet.ptx.loop.tensor_cores import TF32_BITS, accumulate
from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F16, F32, F64, S8, S32, S64, U8, U32, DType
from kernvet.values.domain import Value
from kernvet.values.ops import NEAREST, Mode, Op, Rounding

# 4-bit numbers travel in pairs, as bytes.
ELEMENTS: dict[str, DType] = {
    "f16": F16,
    "bf16": BF16,
    "tf32": F32,
    "f32": F32,
    "f64": F64,
    "e4m3": dtypes.BY_NAME["f8e4m3fn"],
    "e5m2": dtypes.BY_NAME["f8e5m2"],
    "e2m1": U8,
    "s4": S8,
    "u4": U8,
    "s8": S8,
    "u8": U8,
    "s32": S32,
}
# By the type of A: the types that B may have, and those that C and D may have.
_PARTNERS = {
    "f16": (("f16",), ("f16", "f32")),
    "bf16": (("bf16",), ("f32",)),
    "tf32": (("tf32",), ("f32",)),
    "f64": (("f64",), ("f64",)),
    **dict.fromkeys(("e4m3", "e5m2"), (("e4m3", "e5m2"), ("f16", "f32"))),
    "e2m1": (("e2m1",), ("f32",)),
    **dict.fromkeys(("s8", "u8"), (("s8", "u8"), ("s32",))),
    **dict.fromkeys(("s4", "u4"), (("s4", "u4"), ("s32",))),
}
_E2M1 = dtypes.BY_NAME["f4e2m1fn"]
_TRUNCATE = Mode(Rounding.ZERO)


class Shape(NamedTuple):
    m: int
    n: int
    k: int


def take_shape(decoder: Decoder) -> Shape:
    for modifier in decoder.modifiers:
        if match := re.fullmatch(r"m(\d{1,3})n(\d{1,3})k(\d{1,3})", modifier):
            decoder.take(modifier)
            return Shape(*map(int, match.groups()))
    raise decoder.unsupported()


def bits_of(name: str) -> int:
    """Of an element as it travels."""
    return 8 * ELEMENTS[name].itemsize


def values_per_element(name: str) -> int:
    return 2 if name in ("s4", "u4", "e2m1") else 1


class Product:
    """Products are exact. A real run sums them as Hopper does, and the other domains in f32, in any order."""

    def __init__(self, decoder: Decoder, d: str, a: str, b: str, c: str) -> None:
        others, sums = _PARTNERS.get(a, ((), ()))
        if b not in others or c not in sums or d not in sums:
            raise decoder.unsupported()
        self._decoder = decoder
        self._a, self._b, self._result = a, b, ELEMENTS[d]
        self._wide = F32 if d == "f16" else ELEMENTS[d]
        self._saturates = d == "s32" and bool(decoder.take("satfinite"))
        self._mode = decoder.mode() if d == "f64" else NEAREST

    def __call__(self, a: Value, b: Value, c: Value | None, negates: bool = False) -> Value:
        domain = self._decoder.domain
        if self._wide == F64 and c is not None:
            # Double precision is a chain of ordinary fused multiply-adds.
            for k in range(a.shape[-1]):
                c = domain.apply(Op.FMA, a[..., k : k + 1], b[..., k : k + 1, :], c, mode=self._mode)
            return c
        return self.of_widened(*self.widened(a, b), c, negates)

    def widened(self, a: Value, b: Value) -> tuple[Value, Value]:
        domain = self._decoder.domain
        if values_per_element(self._a) > 1:
            a, b = self._nibbles(a), transpose(domain, self._nibbles(transpose(domain, b)))
        return self._widen(a, self._a), self._widen(b, self._b)

    def of_widened(self, a: Value, b: Value, c: Value | None, negates: bool) -> Value:
        decoder, domain = self._decoder, self._decoder.domain
        a = domain.apply(Op.NEG, a) if negates else a
        if domain.is_real and self._wide == F32:
            return accumulate(np.asarray(a), np.asarray(b), None if c is None else np.asarray(c), self._result)
        total = domain.matmul(a, b)
        if c is not None and self._saturates:
            return saturate(decoder, decoder.apply(Op.ADD, decoder.resize(total, S64), decoder.resize(c, S64)), S32)
        if c is not None:
            total = domain.apply(Op.ADD, total, domain.convert(c, self._wide))
        return domain.convert(total, self._result)

    def _widen(self, value: Value, name: str) -> Value:
        domain = self._decoder.domain
        if name != "tf32":
            return domain.convert(value.view(_E2M1) if name == "e2m1" else value, self._wide)
        # Tensor cores ignore the low 13 bits.
        if domain.is_real:
            return self._decoder.apply(Op.AND, value.view(U32), TF32_BITS).view(F32)
        return domain.narrow(value, 8, 10, _TRUNCATE)

    def _nibbles(self, pairs: Value) -> Value:
        apply = self._decoder.apply
        halves = [apply(Op.SHIFT_RIGHT, half, 4) for half in (apply(Op.SHIFT_LEFT, pairs, 4), pairs)]
        return interleave(self._decoder.domain, halves)
