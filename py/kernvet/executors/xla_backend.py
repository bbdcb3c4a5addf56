"""The calls into XLA:CPU. They can abort the process, so only a worker imports this."""

import contextlib
import dataclasses
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import jax.extend.xla
import numpy as np
from jaxlib import _hlo, _jax, xla_client  # type: ignore[attr-defined]

from kernvet.executors.devices import pjrt
from kernvet.executors.xla_plan import Plan, Rejected
from kernvet.executors.xla_variants import Options
from kernvet.frontends.hlo.stablehlo_export import to_text
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.support.text import abridged

_NOT_IMPLEMENTED = ("UNIMPLEMENTED", "NOT_FOUND", "not supported", "nsupported", "not implemented")
_DUMPED_AFTER = re.compile(r".*\.(\d{4,})\.([^.]+)\.after_([^.]+).*\.txt")
_CPU_SECONDS_FOR_REPEATS = 1.0
_TRIVIAL = "HloModule trivial\nENTRY main { ROOT x = f32[] parameter(0) }"


def accepts(options: Options) -> bool:
    try:
        after_passes(Plan(_TRIVIAL, "", options=options))
    except Unsupported:
        return False
    return True


def prepare(plan: Plan) -> None:
    executable(plan)


def run(plan: Plan, arrays: list[Array], runs: int = 1) -> list[Array]:
    """Of several runs, the result that is furthest from the first. A race makes one that differs."""
    loaded = executable(plan)
    enough = time.process_time() + _CPU_SECONDS_FOR_REPEATS
    with jax.enable_x64(True), _explained(plan):
        arguments = [jax.device_put(array) for array in arrays]
        first = oddest = [np.asarray(result) for result in loaded.execute(arguments)]
        furthest = 0.0
        for _ in range(runs - 1):
            if time.process_time() > enough:
                break
            # A module that aliases an input with its output takes the buffer over.
            pairs = zip(arguments, arrays, strict=True)
            arguments = [jax.device_put(array) if old.is_deleted() else old for old, array in pairs]
            again = [np.asarray(result) for result in loaded.execute(arguments)]
            if (distance := max(map(_distance, first, again), default=0.0)) > furthest:
                oddest, furthest = again, distance
    return oddest


def _distance(first: Array, second: Array) -> float:
    if first.tobytes() == second.tobytes():
        return 0.0
    with np.errstate(all="ignore"):
        gaps = np.abs(first.astype(np.complex128) - second.astype(np.complex128))
    return max(float(np.nan_to_num(gaps).max()), np.finfo(float).tiny)


def optimized_text(plan: Plan) -> str:
    return to_text(executable(plan).hlo_modules()[0])


def after_passes(plan: Plan) -> str:
    """The optimised module, at a twentieth of the cost of a compilation, since no code is generated."""
    if not pjrt.is_cpu():
        return optimized_text(plan)
    seen: list[bytes] = []

    def stop(module: bytes) -> bytes:
        seen.append(module)
        raise InterruptedError

    try:
        with _after_scheduling(stop):
            _compile(plan.text, plan)
    except (Rejected, Unsupported):
        if not seen:
            raise
    return to_text(_hlo.HloModule.from_serialized_hlo_module_proto(seen[0]))


def after_each_pass(plan: Plan) -> list[tuple[str, str]]:
    """The name of each pass that changed the module, and the text that it left."""
    with tempfile.TemporaryDirectory(prefix="kernvet-passes-") as folder:
        dump: dict[str, str | bool] = {"to": folder, "hlo_pass_re": ".*", "hlo_as_text": True, "large_constants": True}
        options = (*plan.options, *((f"xla_dump_{name}", value) for name, value in dump.items()))
        last = after_passes(dataclasses.replace(plan, options=options))
        files = [match for file in Path(folder).iterdir() if (match := _DUMPED_AFTER.fullmatch(file.name))]
        stages: list[tuple[str, str]] = []
        for match in sorted(files, key=lambda match: int(match[1])):
            # Copy insertion also dumps between its own steps, under its name as a pipeline's.
            if match[2] != "copy-insertion":
                text = Path(folder, match[0]).read_text(errors="replace")
                if not stages or text != stages[-1][1]:
                    stages.append((match[3] if stages else "import", text))
    # Scheduling is the one change that happens outside a pipeline.
    return [*(stage for stage in stages if stage[0] != "pipeline-start"), ("scheduling", last)]


@contextlib.contextmanager
def _after_scheduling(transform: Callable[[bytes], bytes]) -> Iterator[None]:
    stage = jax.extend.xla.PipelineStage.POST_SCHEDULER
    jax.extend.xla.register_hlo_module_transformation(transform, name="kernvet", stage=stage, platforms="cpu")
    try:
        yield
    finally:
        jax.extend.xla.clear_hlo_module_transformation("kernvet", stage=stage, platforms="cpu")


@lru_cache(maxsize=32)
def executable(plan: Plan) -> Any:
    if "lapack_" in plan.text:
        # Lowering any decomposition is what makes jaxlib look up LAPACK's routines.
        jax.jit(jax.numpy.linalg.cholesky).lower(np.eye(2, dtype=np.float32))
    if not plan.stub:
        return _compile(plan.text, plan)
    # XLA compiles only from StableHLO, which cannot hold an optimised module.
    module = _proto(plan.text, plan)
    with _after_scheduling(lambda _: module):
        return _compile(plan.stub, plan)


def _proto(text: str, plan: Plan) -> bytes:
    try:
        return bytes(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
    except (RuntimeError, ValueError) as error:
        raise InputError(f"XLA's parser rejects the module: {abridged(str(error), 300)}", plan.place) from None


def _compile(text: str, plan: Plan) -> Any:
    proto = _proto(text, plan)
    try:
        stablehlo = _jax.mlir.hlo_to_stablehlo(proto)
    except (RuntimeError, ValueError) as error:
        raise Unsupported(f"XLA cannot import the module: {abridged(str(error), 300)}", plan.place) from None
    options = xla_client.CompileOptions()
    options.env_option_overrides = list(plan.options)
    with _explained(plan):
        return pjrt.compile_stablehlo(stablehlo, options)


@contextlib.contextmanager
def _explained(plan: Plan) -> Iterator[None]:
    """Tells what XLA declines to do from its own failures."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        message = abridged(str(error), 300)
        if "RESOURCE_EXHAUSTED" in message:
            raise Undecided(
                f"{pjrt.compiler()} ran out of memory: {message}", plan.place, "Use smaller sizes."
            ) from None
        if any(word in message for word in _NOT_IMPLEMENTED) or not message.startswith("INTERNAL"):
            raise Unsupported(f"{pjrt.compiler()} cannot run the module: {message}", plan.place) from None
        raise Rejected(message) from None
