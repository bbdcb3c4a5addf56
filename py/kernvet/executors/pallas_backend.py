"""Runs a JAX function that holds Pallas kernels. Imports jax, so a function from a file runs in a worker."""

import contextlib
import io
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental.pallas import tpu

from kernvet.frontends.jax import pallas as jax_pallas
from kernvet.frontends.jax import tracing as jax_tracing
from kernvet.frontends.jax.arguments import Call, Request
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.kernel import Kernel
from kernvet.support.errors import Unsupported
from kernvet.support.text import abridged
from kernvet.support.user_code import load_function

# Two, so that the steps of a `parallel` dimension can race.
_CORES = 2
_REPORT = re.compile(r"RACE DETECTED\n(?:  .*\n?)+|(?<=IndexError: )Out-of-bounds .*")


@contextlib.contextmanager
def _jitted(kernel: Kernel, case: Case, arrays: list[Array]) -> Iterator[Callable[..., Any]]:
    with contextlib.ExitStack() as stack:
        function = kernel.function
        if function is None:
            assert kernel.src is not None
            stack.enter_context(jax_tracing.leaving_no_trace())
            function = load_function(kernel.src, kernel.entry, kernel.imports)
        types = [array.dtype for array in arrays] + [output.dtype for output in case.outputs]
        stack.enter_context(jax.enable_x64(any(dtype.itemsize == 8 + 8 * (dtype.kind == "c") for dtype in types)))
        request = Request(case, False, {})
        yield jax.jit(jax_tracing.flattened(Call(function, request, kernel.name), request, kernel.name))


def run(kernel: Kernel, case: Case, arrays: list[Array]) -> list[Array]:
    """On the worker's device, with the kernels compiled for it."""
    with _jitted(kernel, case, arrays) as function:
        try:
            return [np.asarray(result) for result in function(*arrays)]
        except Exception as error:
            raise Unsupported(
                f"Pallas cannot run it on this device: {abridged(str(error), 300)}", kernel.name
            ) from None


def first_fault(kernel: Kernel, case: Case, arrays: list[Array]) -> str:
    """What Pallas's TPU interpreter reports, or the empty string. Raises Unsupported if it cannot run the kernels."""
    printed, failure = io.StringIO(), ""
    # A copy that runs only when it is waited for would hide a missing wait.
    settings = tpu.InterpretParams(detect_races=True, num_cores_or_threads=_CORES, dma_execution_mode="eager")
    with _jitted(kernel, case, arrays) as function, contextlib.redirect_stdout(printed), _unlogged():
        try:
            with jax_pallas.interpreted(settings):
                jax.block_until_ready(function(*arrays))  # type: ignore[no-untyped-call]
        # Some releases print a race, and others raise it.
        except Exception as error:
            failure = str(error) or type(error).__name__
            _forget_failure()
    if report := _REPORT.search(f"{printed.getvalue()}\n{failure}"):
        return report[0]
    if failure:
        raise Unsupported(abridged(failure.strip().splitlines()[-1], 200))
    return ""


def _forget_failure() -> None:
    """A failed callback would otherwise fail the next run too."""
    from jax._src import dispatch

    dispatch.runtime_tokens.clear()  # type: ignore[no-untyped-call]
    tpu.reset_tpu_interpret_mode_state()  # type: ignore[no-untyped-call]


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """JAX logs a traceback for each callback that raises."""
    logger = logging.getLogger("jax._src.callback")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
