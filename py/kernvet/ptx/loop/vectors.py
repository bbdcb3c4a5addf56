"""Writes LLVM's vector instructions as numpy would be written. LLVM fits them to whatever the processor has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from kernvet.ptx.loop.tables import Group, MicroOp
from kernvet.spec.dtypes import F32, F64, PRED, S64, DType
from kernvet.values.pointers import Struct

LONG = ir.IntType(64)


def _element(dtype: DType) -> Any:
    return {F32: ir.FloatType(), F64: ir.DoubleType(), PRED: ir.IntType(1)}.get(dtype) or ir.IntType(8 * dtype.itemsize)


def _operator(integer: str, real: str = "", signed: str = "") -> Any:
    def apply(self: "Vector", other: "Vector | float") -> "Vector":
        name = {"f": real, "i": signed or integer}.get(self.dtype.kind, integer)
        return self._made(getattr(self.builder, name)(self.value, self.like(other).value))

    return apply


def _comparison(symbol: str) -> Any:
    def compare(self: "Vector", other: "Vector | float") -> "Vector":
        floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": floats, "i": "icmp_signed"}.get(self.dtype.kind, "icmp_unsigned")
        return self._made(getattr(self.builder, name)(symbol, self.value, self.like(other).value), PRED)

    return compare


class Vector:
    """Its type is `pred`, an integer, f32 or f64."""

    def __init__(self, builder: Any, value: Any, dtype: DType) -> None:
        self.builder, self.value, self.dtype, self.width = builder, value, np.dtype(dtype), int(value.type.count)

    __add__, __sub__, __mul__ = _operator("add", "fadd"), _operator("sub", "fsub"), _operator("mul", "fmul")
    __truediv__, __mod__ = _operator("udiv", "fdiv", "sdiv"), _operator("urem", "frem", "srem")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr", signed="ashr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __invert__(self) -> "Vector":
        return self ^ -1  # type: ignore[no-any-return]

    def _made(self, value: Any, dtype: DType | None = None) -> "Vector":
        return Vector(self.builder, value, dtype or self.dtype)

    def like(self, number: "Vector | float") -> "Vector":
        if isinstance(number, Vector):
            return number
        bits = 1 if self.dtype == PRED else 8 * self.dtype.itemsize
        number = float(number) if self.dtype.kind == "f" else int(number) % 2**bits
        return self._made(ir.Constant(self.value.type, [number] * self.width))

    def view(self, dtype: DType) -> "Vector":
        dtype = np.dtype(dtype)
        kind = ir.VectorType(_element(dtype), self.width * self.dtype.itemsize // dtype.itemsize)
        return self._made(self.builder.bitcast(self.value, kind), dtype)

    def to(self, dtype: DType) -> "Vector":
        """As in C. A float must fit the integer type."""
        dtype, own = np.dtype(dtype), self.dtype
        if dtype == own:
            return self
        if dtype == PRED:
            return self.differs(0)  # type: ignore[no-any-return]
        if own.kind == "f":
            grows = "fpext" if dtype.itemsize > own.itemsize else "fptrunc"
            name = {"f": grows, "i": "fptosi", "u": "fptoui"}[dtype.kind]
        elif dtype.kind == "f":
            name = "sitofp" if own.kind == "i" else "uitofp"
        elif own == PRED or dtype.itemsize > own.itemsize:
            name = "sext" if own.kind == "i" else "zext"
        else:
            name = "trunc"
        return self._made(getattr(self.builder, name)(self.value, ir.VectorType(_element(dtype), self.width)), dtype)

    def where(self, if_true: "Vector | float", if_false: "Vector | float") -> "Vector":
        model = if_true if isinstance(if_true, Vector) else if_false
        assert isinstance(model, Vector)
        return model._made(self.builder.select(self.value, model.like(if_true).value, model.like(if_false).value))

    def any(self) -> Any:
        bits = self.builder.bitcast(self.value, ir.IntType(self.width))
        return self.builder.icmp_unsigned("!=", bits, bits.type(0))

    def intrinsic(self, name: str, *others: "Vector | float", flags: Sequence[bool] = ()) -> "Vector":
        bits = 1 if self.dtype == PRED else 8 * self.dtype.itemsize
        suffix = f"v{self.width}{'f' if self.dtype.kind == 'f' else 'i'}{bits}"
        operands = [self.value, *(self.like(each).value for each in others), *map(ir.IntType(1), map(int, flags))]
        return self._made(_call(self.builder, f"llvm.{name}.{suffix}", self.value.type, operands))

    def library(self, name: str, *others: "Vector") -> "Vector":
        """A function of the C library, on vectors of one f64."""
        builder, first = self.builder, ir.IntType(32)(0)
        operands = [builder.extract_element(each.value, first) for each in (self, *others)]
        return self._made(builder.insert_element(self.value, _call(builder, name, operands[0].type, operands), first))

    def least(self, other: "Vector | float") -> "Vector":
        return self.intrinsic("smin" if self.dtype.kind == "i" else "umin", other)

    def greatest(self, other: "Vector | float") -> "Vector":
        return self.intrinsic("smax" if self.dtype.kind == "i" else "umax", other)

    def take(self, indices: Sequence[int], more: "Vector | None" = None) -> "Vector":
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), [int(index) for index in indices])
        return self._made(self.builder.shuffle_vector(self.value, (more or self).value, mask))


def _call(builder: Any, name: str, result: Any, operands: list[Any]) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), operands)


def concatenated(vectors: Sequence[Vector]) -> Vector:
    """They are a power of two, and alike."""
    if len(vectors) == 1:
        return vectors[0]
    first, second = concatenated(vectors[: len(vectors) // 2]), concatenated(vectors[len(vectors) // 2 :])
    return first.take(range(2 * first.width), second)


class Function:
    """The entry of a new module, which takes and gives int64."""

    def __init__(self, arguments: int) -> None:
        self.module = ir.Module()
        entry = ir.Function(self.module, ir.FunctionType(LONG, [LONG] * arguments), "entry")
        self.builder, self.arguments = ir.IRBuilder(entry.append_basic_block()), entry.args

    def at(self, address: Any, index: Any, size: int) -> Any:
        return self.builder.add(address, self.builder.mul(LONG(index) if isinstance(index, int) else index, LONG(size)))

    def load(self, address: Any, dtype: DType, width: int) -> Vector:
        pointer = self.builder.inttoptr(address, ir.VectorType(_element(dtype), width).as_pointer())
        return Vector(self.builder, self.builder.load(pointer, align=1), dtype)

    def store(self, address: Any, vector: Vector) -> None:
        self.builder.store(vector.value, self.builder.inttoptr(address, vector.value.type.as_pointer()), align=1)

    def long(self, address: Any, index: int) -> Any:
        return self.builder.extract_element(self.load(self.at(address, index, 8), S64, 1).value, LONG(0))

    def field(self, address: Any, kind: type[Struct], name: str) -> Any:
        return self.long(address, list(kind.__annotations__).index(name))

    def scratch(self, size: int) -> Any:
        with self.builder.goto_entry_block():
            space = self.builder.alloca(ir.ArrayType(ir.IntType(8), size))
            space.align = 64
            return self.builder.ptrtoint(space, LONG)

    @contextmanager
    def loop(self, start: Any, end: Any, step: int = 1) -> Iterator[Any]:
        """It runs at least once."""
        builder, before, body = self.builder, self.builder.block, self.builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index = builder.phi(LONG)
        index.add_incoming(start, before)
        yield index
        following, after = builder.add(index, LONG(step)), builder.append_basic_block()
        index.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, end), body, after)
        builder.position_at_end(after)

    def finished(self) -> Any:
        self.builder.ret(LONG(0))
        return self.module


class Handler(Function):
    """For a micro-op."""

    def __init__(self) -> None:
        super().__init__(3)
        self.launch, self._op, self._group = self.arguments

    def of_op(self, name: str) -> Any:
        return self.field(self._op, MicroOp, name)

    def of_group(self, name: str) -> Any:
        return self.field(self._group, Group, name)
