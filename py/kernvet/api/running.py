"""Running a kernel once, on the caller's arrays."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernvet.api.checks import settings_for
from kernvet.api.devices import for_executor
from kernvet.api.driver import release_in_force, require_runnable
from kernvet.api.sources import Sources
from kernvet.frontends import artifacts
from kernvet.frontends.jax import platforms
from kernvet.report import findings
from kernvet.spec import attributes, dtypes
from kernvet.spec.case import ONLY_CASE, Buffer, Case, Scalar
from kernvet.spec.declare import check_executor
from kernvet.spec.dtypes import Array, DType
from kernvet.spec.evaluate import placed
from kernvet.spec.infer import infer_sizes
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.sizes import case_at
from kernvet.support import budget
from kernvet.support.endings import our_bugs_named
from kernvet.support.errors import InputError, KernvetError
from kernvet.support.text import suggest


class KernelFault(KernvetError):
    """`kernvet.run` met a race, a stray access or another fault, so it has no outputs to give."""

    findings: Sequence[Finding] = ()


def run(
    kernel: Kernel,
    inputs: Mapping[str, Any],
    executor: str = "x86",
    sizes: Mapping[str, Any] | None = None,
    *,
    seconds: float = budget.CHECK_SECONDS,
) -> dict[str, Any]:
    """Runs the kernel on `inputs`, a value for each input buffer and free scalar, and returns its outputs by name.

    Sizes are inferred from the inputs; `sizes` gives those that cannot be. The inputs are never modified.
    If any is a tensor of PyTorch, the outputs are too.
    A race, a stray access or another fault raises KernelFault, whose `findings` say more.
    """
    require_runnable(kernel)
    torch = sys.modules.get("torch")
    if torch and isinstance(inputs, Mapping) and any(map(torch.is_tensor, inputs.values())):
        from kernvet.frontends.pytorch.conversions import as_array, as_tensor

        arrays = {name: as_array(value) if torch.is_tensor(value) else value for name, value in inputs.items()}
        return {name: as_tensor(each) for name, each in run(kernel, arrays, executor, sizes, seconds=seconds).items()}
    if len(kernel.jaxlib) > 1 or kernel.srcs:
        raise InputError("one run takes one module and one release", kernel.name, "Declare one `src` and one `jaxlib`.")
    with our_bugs_named(), release_in_force("".join(kernel.jaxlib)):
        from kernvet import executors, frontends

        check_executor(executor)
        kernel = for_executor(kernel, executor)
        artifacts.begin_check()
        deadline = settings_for(executor, 0, seconds, None).deadline
        _check_is_dict_of_arrays(inputs)
        kernel = frontends.configured(kernel)
        with platforms.of_executor(executor):
            program = frontends.load(kernel, _case(kernel, inputs, sizes or {}), fold=False)
        pairs = program.complex_pairs()
        inputs = {name: _as_pairs(value) if name in pairs else value for name, value in inputs.items()}
        outcome = executors.execute(program, _checked(program.case, inputs), deadline, executor)
        if outcome.faults:
            raise _fault(kernel, program.case, outcome.faults)
        outputs = {output.name: np.array(outcome.outputs[output.name]) for output in program.case.outputs}
        return {name: a.view(f"c{2 * a.itemsize}")[..., 0] if name in pairs else a for name, a in outputs.items()}


def _as_pairs(value: Any) -> Any:
    if not np.iscomplexobj(value):
        return value
    pairs = np.stack([np.real(value), np.imag(value)], -1)
    return pairs if hasattr(value, "dtype") else pairs.tolist()


def _check_is_dict_of_arrays(inputs: Mapping[str, Any]) -> None:
    if not isinstance(inputs, Mapping):
        raise InputError(f"expected a dict, not a {type(inputs).__name__}", "inputs", 'Write {"x": x}.')
    for name, value in inputs.items():
        try:
            is_numeric = np.asarray(value).dtype.kind not in "OSU"
        except (TypeError, ValueError):
            is_numeric = False
        if not is_numeric:
            raise InputError("not an array of numbers", str(name))


def _case(kernel: Kernel, inputs: Mapping[str, Any], sizes: Mapping[str, Any]) -> Case:
    if kernel.args is None:
        return Case(ONLY_CASE, ())
    with placed("sizes"):
        given = {name: attributes.size(value) for name, value in sizes.items()}
    return case_at(kernel, infer_sizes(kernel, inputs, given))


def _checked(case: Case, inputs: Mapping[str, Any]) -> dict[str, Array]:
    needed = [each.name for each in case.inputs]
    fixed = {scalar.name: scalar for scalar in case.scalars if scalar.value is not None}
    for name, value in inputs.items():
        if name in fixed:
            if not np.array_equal(
                _converted(name, value, fixed[name].dtype), fixed[name].dtype.type(fixed[name].value)
            ):
                raise InputError(f"declared to be {fixed[name].value} at these sizes, but {value} was given", name)
        elif name not in needed:
            raise InputError("the kernel has no such input", str(name), suggest(str(name), needed))
    for name in needed:
        if name not in inputs:
            raise InputError("this input is missing", name, f"Give a value for each of {', '.join(needed)}.")
    return {each.name: _array(each, inputs[each.name], case) for each in case.inputs}


def _array(declared: Buffer | Scalar, value: Any, case: Case) -> Array:
    name, dtype = declared.name, declared.dtype
    shape = declared.shape if isinstance(declared, Buffer) else ()
    # A silent cast of an array would hide a wrong declaration. Python's numbers and lists have no type to disagree.
    if isinstance(declared, Buffer) and hasattr(value, "dtype") and np.asarray(value).dtype != dtype:
        message = f"the array is {np.asarray(value).dtype}, but {dtypes.name_of(dtype)} is declared"
        raise InputError(message, name, f'Pass {name}.astype("{dtype.name}").')
    array = _converted(name, value, dtype)
    if array.shape != shape:
        at = "" if case.name == ONLY_CASE else f" at {case.name}"
        raise InputError(f"the array has shape {list(array.shape)}, but {list(shape)} is declared{at}", name)
    return array


def _converted(name: str, value: Any, dtype: DType) -> Array:
    original = np.asarray(value)
    with np.errstate(all="ignore"):
        array = np.asarray(original, dtype=dtype, order="C")
    if (
        original.dtype != dtype
        and (dtypes.is_integer(dtype) or dtype == dtypes.PRED)
        and not np.array_equal(array, original)
    ):
        raise InputError(f"the value does not fit in {dtypes.name_of(dtype)}", name)
    return array


def _fault(kernel: Kernel, case: Case, faults: list[Finding]) -> KernelFault:
    sources = Sources(kernel)
    for fault in faults:
        fault.case = case.name
        sources.annotate(fault)
    lines = [line for group in findings.grouped(faults) for line in findings.body(group[0])]
    error = KernelFault("\n".join(lines), kernel.name)
    error.findings = faults
    return error
