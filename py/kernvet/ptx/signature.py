"""Whether declared `args` and a launch fit a kernel."""

import math

from kernvet.ptx.parse.syntax import Function, Module, Variable
from kernvet.ptx.simt.clusters import MOST_BLOCKS
from kernvet.ptx.simt.grid import MAX_BLOCKS
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Null, Parameter, Role, Scalar, Struct
from kernvet.support.errors import InputError, Unsupported

_MAX_THREADS = 1024
_POINTER = 8
TENSOR_MAP_BYTES = 128


def _alignment(parameter: Parameter) -> int:
    if isinstance(parameter, Struct):
        return max(map(_alignment, parameter.fields), default=1)
    if isinstance(parameter, Buffer) and parameter.tensor_map:
        return TENSOR_MAP_BYTES
    return parameter.dtype.itemsize if isinstance(parameter, Scalar) else _POINTER


def layout(parameter: Parameter) -> tuple[list[tuple[int, Buffer | Scalar | Null]], int]:
    """Each field with its offset, and the size of the whole, as C lays them out."""
    if not isinstance(parameter, Struct):
        return [(0, parameter)], _alignment(parameter)
    fields, size = [], 0
    for member in parameter.fields:
        inner, length = layout(member)
        size += -size % _alignment(member)
        fields += [(size + offset, leaf) for offset, leaf in inner]
        size += length
    return fields, size + -size % _alignment(parameter)


def _what(parameter: Parameter) -> str:
    if isinstance(parameter, Scalar):
        return f"a scalar of type {dtypes.name_of(parameter.dtype)}"
    if isinstance(parameter, Buffer) and parameter.tensor_map:
        return "a tensor map"
    return f"a struct of {layout(parameter)[1]} bytes" if isinstance(parameter, Struct) else "a pointer"


def _fits(parameter: Parameter, formal: Variable, is_entry: bool) -> bool:
    size = layout(parameter)[1]
    if isinstance(parameter, Struct):
        return formal.size == size + -size % formal.align
    if isinstance(parameter, Buffer) and parameter.tensor_map:
        return formal.size in (size, _POINTER)
    if not is_entry and size < 4 and formal.size == 4:
        return not dtypes.is_float(formal.dtype)
    is_float = isinstance(parameter, Scalar) and dtypes.is_float(parameter.dtype)
    return formal.size == size and (is_float or not dtypes.is_float(formal.dtype))


def named_variables(module: Module, entry: str, case: Case) -> dict[str, Variable]:
    """A buffer after the last parameter stands for the `__constant__` or `__device__` variable of its name."""
    named = {}
    for buffer in case.parameters[len(module.functions[entry].parameters) :]:
        found = [each for each in module.variables if buffer.name in (each.name, each.source_name)]
        if len(found) != 1 or not isinstance(buffer, Buffer):
            continue
        variable = named[buffer.name] = found[0]
        size, place = buffer.extent * buffer.dtype.itemsize, f"`{buffer.name}`"
        if variable.size is not None and size > variable.size:
            raise InputError(
                f"{size} bytes are declared, but the variable has {variable.size}", place, "Check its shape."
            )
        if variable.space == "const" and buffer.role != Role.IN:
            raise InputError("a kernel cannot write to a `__constant__` variable", place, "Declare it `in`.")
    return named


def check_launch(module: Module, entry: str, case: Case) -> None:
    function = module.functions.get(entry)
    if function is None or function.body is None:
        known = ", ".join(name for name, other in module.functions.items() if other.is_entry) or "none"
        raise InputError(f"there is no kernel called {entry}", module.path, f"Set `entry` to one of: {known}.")
    place, formals = str(function.place), function.parameters
    if len(formals) + len(named_variables(module, entry, case)) != len(case.parameters):
        message = f"the kernel has {len(formals)} parameters, but `args` lists {len(case.parameters)}"
        raise InputError(message, place, "List one argument for each parameter, in order.")
    for position, (parameter, formal) in enumerate(zip(case.parameters, formals, strict=False), 1):
        if not isinstance(formal, Variable):
            raise Unsupported("a kernel with parameters in registers is not modelled", place)
        if not _fits(parameter, formal, function.is_entry):
            actual = dtypes.name_of(formal.dtype) if dtypes.is_float(formal.dtype) else f"{formal.size} bytes wide"
            message = f"`{parameter.name}` is declared as {_what(parameter)}, but parameter {position} is {actual}"
            raise InputError(message, place, "Check the order and the types in `args`.")
    check_shape(function, case)


def check_shape(function: Function, case: Case) -> None:
    place, threads = str(function.place), math.prod(case.block)
    if not 0 < threads <= _MAX_THREADS or case.block[2] > 64:
        raise InputError(
            f"no GPU runs a block of {list(case.block)}", place, "Use 1 to 1,024 threads, and 64 at most in z."
        )
    if min(case.grid) < 1 or max(case.grid[1:]) > 65_535:
        raise InputError(
            f"no GPU runs a grid of {list(case.grid)}", place, "Use 1 or more blocks, and 65,535 at most in y and z."
        )
    if math.prod(case.grid) > MAX_BLOCKS:
        raise Unsupported(f"grids of more than {MAX_BLOCKS:,} blocks are not modelled", place, "Use smaller sizes.")
    if (required := function.directives.get("reqntid")) and (*required, 1, 1)[:3] != case.block:
        raise InputError(f"the kernel requires a block of {list(required)}", place, f"Write block = {list(required)}.")
    if "blocksareclusters" in function.directives:
        raise Unsupported("a grid that counts clusters is not modelled", place)
    cluster = function.directives.get("reqnctapercluster", ())
    if any(blocks % max(1, each) for blocks, each in zip(case.grid, cluster, strict=False)):
        message = f"a grid of {list(case.grid)} is not a multiple of the kernel's cluster of {list(cluster)}"
        raise InputError(message, place, "Round the grid up: the driver refuses it as it is.")
    if math.prod(cluster) > MOST_BLOCKS:
        raise InputError(f"no GPU runs a cluster of {list(cluster)}", place, f"Use {MOST_BLOCKS} blocks at most.")
    if "explicitcluster" in function.directives and not cluster:
        raise InputError("the kernel must be launched in clusters", place, "Give their shape, as in cluster = [2].")
    if threads > (most := math.prod(function.directives.get("maxntid", (_MAX_THREADS,)))):
        raise InputError(
            f"the kernel's launch bounds allow {most} threads, not {threads}", place, "Use a smaller block."
        )
