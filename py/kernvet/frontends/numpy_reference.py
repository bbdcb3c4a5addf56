"""A reference that JAX cannot trace, because it is written in numpy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernvet.frontends import empirical, supplied
from kernvet.frontends.jax.arguments import Call, Request, results_by_name
from kernvet.frontends.program import Program
from kernvet.spec import dtypes
from kernvet.spec.case import Case
from kernvet.spec.dtypes import F32, Array
from kernvet.spec.kernel import Kernel
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, KernvetError, Unsupported
from kernvet.support.text import shown
from kernvet.support.user_code import user_error
from kernvet.values.bounds import Bounds
from kernvet.values.domain import Domain, Value
from kernvet.values.exact import EXACT, Exact
from kernvet.values.outcome import Outcome


class NumpyReference(Program):
    def __init__(self, kernel: Kernel, case: Case, bind: Mapping[str, str]) -> None:
        self.kernel, self.case = kernel, case
        function, self._path = supplied.function_of(kernel.function or f"{kernel.src}:{kernel.entry}", kernel)
        self._request = Request(case, True, bind)
        self._call = Call(function, self._request, shown(self._path))
        self._estimate = empirical.Estimate()

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        if isinstance(domain, Exact):
            return Outcome(dict(self._run({name: np.asarray(each) for name, each in inputs.items()})))
        if isinstance(domain, Bounds):
            return self._estimate.outcome(domain, inputs, lambda given, _: self._run(given))
        remedy = "It serves for fuzzing. For a proof, write it in JAX or PyTorch."
        raise Unsupported("the reference is in numpy", shown(self._path), remedy)

    def constants(self) -> tuple[float, ...]:
        return ()

    def caveats(self) -> list[str]:
        return [empirical.caveat("it is in numpy")]

    def _run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        filled = {
            each.name: np.full(each.shape, each.fill, each.dtype) for each in self.case.buffers if each.fill is not None
        }
        try:
            with np.errstate(all="ignore"):
                returned = self._call({name: for_numpy(each) for name, each in {**filled, **inputs}.items()}, False)
        except Exception as error:
            raise user_error(error, self._path, self.kernel.name) from None
        found = results_by_name(self._request, returned, shown(self._path))
        for output in self.case.outputs:
            each: Any = found.get(output.name)
            is_array = isinstance(each, np.ndarray | np.generic)
            if not (
                is_array and each.size == output.size and dtypes.is_float(each.dtype) == dtypes.is_float(output.dtype)
            ):
                raise InputError(f"the reference returns no numpy array that fits `{output.name}`", shown(self._path))
        return {each.name: np.asarray(found[each.name]).reshape(each.shape) for each in self.case.outputs}


def load(reference: Kernel, program: Program) -> NumpyReference | None:
    """None unless it runs on numpy's arrays, and returns such."""
    fixed = supplied.from_function(program.kernel, program.case, np.random.default_rng(0))
    try:
        loaded = NumpyReference(reference, program.case, program.kernel.bind)
        loaded.interpret(EXACT, supplied.plain(program.case) | fixed, Deadline())
    except KernvetError:
        return None
    return loaded


def for_numpy(array: Array) -> Array:
    """A copy. numpy would sum 16-bit floats in 16 bits, and has none of the others."""
    return array.astype(F32 if dtypes.is_float(array.dtype) and array.dtype.itemsize < 4 else array.dtype)
