"""Inputs that the user supplies: from an `inputs` function, or saved in a file."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any

import numpy as np

from kernvet.frontends import artifacts
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Scalar
from kernvet.spec.dtypes import Array
from kernvet.spec.kernel import Kernel
from kernvet.support.archives import packed, read_arrays
from kernvet.support.errors import InputError
from kernvet.support.text import shown, suggest
from kernvet.support.user_code import forgetting_imports, load_function, split_location, user_error

INPUTS_FILE = "inputs.npz"


def shape_of(argument: Buffer | Scalar) -> tuple[int, ...]:
    return argument.shape if isinstance(argument, Buffer) else ()


@lru_cache(maxsize=8)
def _loaded(path: Path, name: str, imports: tuple[Path, ...], check_number: int) -> Callable[..., Any]:
    with forgetting_imports():
        function = load_function(path, name, imports)

    @wraps(function)
    def call(*arguments: Any, **sizes: Any) -> Any:
        """It may import more when it is called."""
        with forgetting_imports():
            sys.path += map(str, (path.absolute().parent, *imports))
            return function(*arguments, **sizes)

    return call


def function_of(given: str | Callable[..., Any], kernel: Kernel) -> tuple[Callable[..., Any], Path]:
    """From `file.py:function`, or the function itself. With its file."""
    if not isinstance(given, str):
        return given, Path(getattr(getattr(given, "__code__", None), "co_filename", kernel.name))
    path, name = split_location(given)
    return _loaded(path, name, kernel.imports, artifacts.check_number()), path


def plain(case: Case) -> dict[str, Array]:
    """Zeros make good indices, and ones good divisors."""
    return {each.name: np.full(shape_of(each), dtypes.is_float(each.dtype), each.dtype) for each in case.inputs}


def from_function(kernel: Kernel, case: Case, rng: np.random.Generator) -> dict[str, Array]:
    if kernel.inputs is None:
        return {}
    function, path = function_of(kernel.inputs, kernel)
    name = getattr(function, "__name__", "inputs")
    parameters = inspect.signature(function).parameters
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    offered = {scalar.name: scalar.value for scalar in case.scalars if scalar.value is not None} | dict(case.sizes)
    sizes = {key: value for key, value in offered.items() if key in parameters or (takes_all and key in case.sizes)}
    try:
        made = function(rng, **sizes)
    except (Exception, SystemExit) as error:
        raise user_error(error, path, f"`{name}` at {case.name}") from None
    place = f"{shown(path)}: {name}"
    if not isinstance(made, Mapping):
        raise InputError(f"it returned a {type(made).__name__}", place, 'Return a dict, as in {"offsets": offsets}.')
    arguments = {argument.name: argument for argument in case.inputs}
    for key in made:
        if key not in arguments:
            raise InputError(f"`{key}` is not an input of the kernel", place, suggest(str(key), arguments))
    return {key: _as_declared(value, arguments[key], place) for key, value in made.items()}


def _as_declared(value: object, argument: Buffer | Scalar, place: str) -> Array:
    shape, type_name = shape_of(argument), dtypes.name_of(argument.dtype)
    try:
        given = np.frombuffer(value, np.uint8) if isinstance(value, bytes | bytearray) else np.asarray(value)
        with np.errstate(all="ignore"):
            array = given.astype(argument.dtype)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"`{argument.name}` is not an array of {type_name}", place) from None
    if array.size != np.prod(shape):
        message = f"`{argument.name}` has shape {list(array.shape)}, but is declared as {list(shape)}"
        raise InputError(message, place, "Pad it to that size, or change `args`.")
    if dtypes.is_integer(argument.dtype) and not np.array_equal(array.astype(given.dtype), given):
        raise InputError(f"`{argument.name}` holds values that do not fit {type_name}", place)
    return array.reshape(shape)


def to_npz(inputs: Mapping[str, Array]) -> bytes:
    """A type that numpy lacks, such as bf16, is stored as its bits."""
    return packed(
        {
            name: array if array.dtype.isbuiltin == 1 else array.view(dtypes.unsigned_of(array.dtype))
            for name, array in inputs.items()
        }
    )


def from_file(path: Path, case: Case) -> dict[str, Array] | None:
    """The inputs in an .npz file or a reproducer's folder, or None if they are for other sizes."""
    path = path / INPUTS_FILE if path.is_dir() else path
    stored = read_arrays(path)
    present = [argument for argument in case.inputs if argument.name in stored]
    if case.inputs and not present:
        names = ", ".join(argument.name for argument in case.inputs)
        raise InputError("it holds none of the kernel's inputs", shown(path), f"Name its arrays {names}.")
    inputs = {}
    for argument in present:
        array, size = stored[argument.name], np.prod(shape_of(argument))
        if array.dtype.kind in "uV" and array.nbytes == size * argument.dtype.itemsize:
            array = np.frombuffer(array.tobytes(), argument.dtype)
        if array.size != size:
            return None
        inputs[argument.name] = _as_declared(array, argument, shown(path))
    return inputs
