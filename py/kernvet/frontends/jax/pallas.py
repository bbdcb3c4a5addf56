"""Has Pallas kernels traced for one of Pallas's interpreters. Imports jax."""

import contextlib
from collections.abc import Iterator
from importlib import import_module
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp

from kernvet.frontends.jax.arguments import UNSET

MODULE = "jax.experimental.pallas"
_Placeholder: Any = jax.ShapeDtypeStruct


@contextlib.contextmanager
def interpreted(mode: Any) -> Iterator[None]:
    """As if every `pallas_call` said `interpret=mode`. Pallas's own switch misses those that were made earlier."""
    primitive = import_module("jax._src.pallas.pallas_call").pallas_call_p
    bind = primitive.bind

    def forced(*operands: Any, **parameters: Any) -> Any:
        return bind(*operands, **parameters | {"interpret": mode})

    with import_module(f"{MODULE}.tpu").force_tpu_interpret_mode(mode), mock.patch.object(primitive, "bind", forced):
        yield


@contextlib.contextmanager
def unset_memory_marked() -> Iterator[None]:
    """Pallas fills outputs, scratch and padding with NaN, 0 or the least integer, and a kernel might rely on that."""
    primitives = import_module("jax._src.pallas.primitives")
    filled = primitives.uninitialized_value

    def unset(shape: tuple[int, ...], dtype: Any) -> Any:
        # Semaphores do start at zero, and are interpreted as s16.
        if jnp.issubdtype(dtype, jax.dtypes.extended) or dtype == jnp.int16:
            return filled(shape, dtype)
        call: Any = jax.ffi.ffi_call(UNSET, _Placeholder(shape, dtype))
        return call()

    with mock.patch.object(primitives, "uninitialized_value", unset):
        yield
