"""The property that `ensure` states of a run's outputs."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernvet.frontends import supplied
from kernvet.frontends.numpy_reference import for_numpy
from kernvet.frontends.program import Program
from kernvet.frontends.pytorch.request import GRAD
from kernvet.spec.dtypes import U8, Array
from kernvet.spec.kernel import Language
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import InputError
from kernvet.support.text import abridged, shown, suggest
from kernvet.support.user_code import user_error


def violations(program: Program, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> list[Finding]:
    if program.kernel.ensure is None:
        return []
    function, path = supplied.function_of(program.kernel.ensure, program.kernel)
    name, line = (
        getattr(function, "__name__", "ensure"),
        getattr(getattr(inspect.unwrap(function), "__code__", None), "co_firstlineno", 0),
    )
    finding = Finding(
        kind=Kind.WRONG_VALUE,
        message=f"the outputs break `{name}`",
        sites=[Site(role="stated by", file=shown(path), line=line)],
    )
    available = _arguments(program, inputs, outputs)
    parameters = inspect.signature(function).parameters
    if program.case.sizes.get(GRAD) == 0 and any(key.endswith("_grad") for key in parameters.keys() - available):
        return []
    for key, parameter in parameters.items():
        if key not in available and parameter.default is parameter.empty:
            raise InputError(
                f"`{key}` is no argument or size of the kernel", f"{shown(path)}:{line}", suggest(key, available)
            )
    try:
        result = function(**{key: available[key] for key in parameters if key in available})
    except AssertionError as error:
        finding.message += f": {abridged(str(error))}" if str(error) else ""
        return [finding]
    except Exception as error:
        raise user_error(error, path, f"`{name}`") from None
    holds = np.asarray(True if result is None else result)
    # PyTorch makes bytes of a tensor's booleans that meet numpy's.
    holds = holds != 0 if holds.dtype == U8 and holds.max(initial=0) <= 1 else holds
    if holds.dtype != bool:
        raise InputError(
            f"`{name}` returns {holds.dtype}", f"{shown(path)}:{line}", "Return booleans, or use `assert`."
        )
    if holds.all():
        return []
    finding.message += f" at {np.argwhere(~holds)[0].tolist()}" if holds.ndim else ""
    return [finding]


def _arguments(program: Program, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> dict[str, Any]:
    """An `inout` has its new value, and `old_NAME` the one before. `x.grad` is called `x_grad`."""
    arrays = {**inputs, **{f"old_{name}": inputs[name] for name in outputs if name in inputs}, **outputs}
    convert: Any = for_numpy
    if program.kernel.language is Language.TORCH:
        from kernvet.frontends.pytorch.conversions import as_tensor as convert
    scalars = {
        each.name: inputs[each.name].item() if each.value is None else each.value for each in program.case.scalars
    }
    found = {name: convert(np.asarray(each)) for name, each in arrays.items()} | scalars
    return {**program.case.sizes, **{name.replace(".", "_"): each for name, each in found.items()}}
