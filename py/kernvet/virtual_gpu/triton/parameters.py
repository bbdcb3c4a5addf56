"""A launch's Python arguments as the bytes of the PTX's parameters, as Triton's C launcher makes them."""

import ctypes
import operator
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from triton.tools.tensor_descriptor import TensorDescriptor

from kernvet.ptx.memory import tensor_map
from kernvet.virtual_gpu import device

_HALF, _SINGLE, _DOUBLE = (struct.Struct(f"<{code}").pack for code in "efd")
_NULL = bytes(8)


class Parameter(NamedTuple):
    name: str
    # The position of the argument that it comes from.
    position: int
    pack: Callable[[Any], bytes]
    # Of what it points to.
    element_bytes: int


class _Part(NamedTuple):
    name: str
    pack: Callable[[Any], bytes]
    element_bytes: int = 0

    def within(self, select: Callable[[Any], Any]) -> "_Part":
        return self._replace(pack=lambda value: self.pack(select(value)))


def pointer(value: Any) -> bytes:
    if value is None:
        return _NULL
    if isinstance(value, int):
        return value.to_bytes(8, "little")
    try:
        address: int = value.data_ptr()
    except AttributeError:
        raise TypeError("Pointer argument must be either uint64 or have data_ptr method") from None
    if address and not getattr(value, "is_cuda", False) and device.current().memory.find(address) is None:
        raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
    return address.to_bytes(8, "little")


def _integer(size: int) -> Callable[[Any], bytes]:
    mask = (1 << 8 * size) - 1
    return lambda value: (operator.index(value) & mask).to_bytes(size, "little")


def _single(value: Any) -> bytes:
    try:
        return _SINGLE(value)
    except OverflowError:
        return bytes(ctypes.c_float(value))


def _truncated(value: Any) -> bytes:
    return _single(value)[2:]


_SCALARS: dict[str, Callable[[Any], bytes]] = {
    **{f"{sign}{bits}": _integer(max(1, bits // 8)) for sign in "iu" for bits in (1, 8, 16, 32, 64)},
    **{"fp16": _HALF, "bf16": _truncated, "fp32": _single, "f32": _single, "fp64": _DOUBLE},
}


def of_signature(signature: dict[Any, Any], metadata: Any) -> list[Parameter]:
    """Tuples are flattened, constants left out, and tensor descriptors taken apart."""
    layouts = iter(getattr(metadata, "tensordesc_meta", None) or ())
    return [
        Parameter(name, position, pack, size)
        for position, (argument, kind) in enumerate(signature.items())
        for name, pack, size in _parts(str(argument), kind, layouts)
    ]


def _parts(name: str, kind: Any, layouts: Iterator[Any]) -> Iterator[_Part]:
    if isinstance(kind, tuple):
        for index, field in enumerate(kind):
            for part in _parts(f"{name}[{index}]", field, layouts):
                yield part.within(operator.itemgetter(index))
    elif kind.startswith("tensordesc"):
        yield from _descriptor(name, kind, next(layouts, None))
    elif kind.startswith("*"):
        yield _Part(name, pointer, _element_bytes(kind))
    elif kind != "constexpr":
        yield _Part(name, _SCALARS[kind])


def _element_bytes(kind: str) -> int:
    """The first number in `*fp8e4nv` or `tensordesc<bf16[8, 16]>` counts its bits."""
    bits = re.search(r"\d+", kind)
    return -(-int(bits[0]) // 8) if bits else 0


def _descriptor(name: str, kind: str, layout: dict[str, Any] | None) -> Iterator[_Part]:
    """Before sm_90 there is no tensor map, and so no `layout`."""
    given = re.search(r"input_rank=(\d+)", kind)
    rank = int(given[1]) if given else kind[: kind.index("]")].count(",") + 1

    def field(attribute: str, scalar: str) -> Iterator[_Part]:
        for part in _parts(f"{name}.{attribute}", (scalar,) * rank, iter(())):
            yield part.within(operator.attrgetter(attribute))

    if layout is None:
        yield _Part(name, lambda value: pointer(value.base), _element_bytes(kind))
        yield from (*field("shape", "i64"), *field("strides", "i64"))
        yield _Part(f"{name}.padding", lambda value: bytes([value.padding == "nan"]))
        if hasattr(TensorDescriptor, "round_f32_to_tf32"):
            yield _Part(f"{name}.round_f32_to_tf32", lambda value: bytes([value.round_f32_to_tf32]))
    else:
        yield _Part(name, lambda value: _tensor_map(value, layout), _element_bytes(kind))
    yield from (*field("shape", "i32"), *field("strides", "i64"))


def _tensor_map(descriptor: Any, layout: dict[str, Any]) -> bytes:
    pointer(descriptor.base)
    is_converted = layout["fp4_padded"] or layout.get("is_im2col") or getattr(descriptor, "round_f32_to_tf32", False)
    return tensor_map.encoded(
        global_address=descriptor.base.data_ptr(),
        global_dim=_inner_first(descriptor.shape),
        global_stride=[stride * layout["elem_size"] for stride in _inner_first(descriptor.strides)[1:]],
        box_dim=_inner_first(layout["block_size"]),
        rank=len(descriptor.shape) - 1,
        elemtype=tensor_map.CONVERTING if is_converted else layout["elem_type"],
        swizzle_mode=layout["swizzle"],
        fill_mode=int(descriptor.padding == "nan"),
    )


def _inner_first(numbers: Sequence[int]) -> list[int]:
    return list(numbers)[::-1]


def tensors_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Whatever has a `data_ptr`, in an argument that may be a tuple or a descriptor."""
    if isinstance(value, tuple | list):
        for index, field in enumerate(value):
            yield from tensors_in(f"{name}[{index}]", field)
    elif hasattr(value, "data_ptr"):
        yield name, value
    elif hasattr(value, "block_shape") and hasattr(value, "base"):
        yield name, value.base
