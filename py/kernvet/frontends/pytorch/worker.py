"""The child process that has PyTorch on the virtual GPU."""

import io
import marshal
import pickle
import pkgutil
import sys
import types
from functools import partial
from pathlib import Path
from typing import Any

from kernvet.frontends import artifacts, python_files
from kernvet.frontends.gpu_models import capability_of
from kernvet.frontends.pytorch.request import COMBINED, CONFIG, CONFIGS, GRAD, Problem, Source
from kernvet.spec.case import Sizes
from kernvet.spec.kernel import Kernel
from kernvet.support import budget, workers
from kernvet.support.deadlines import Deadline, charge, uncharged
from kernvet.support.errors import InputError, Undecided
from kernvet.support.text import abridged, read_bytes

_MODULE = "kernvet.virtual_gpu.tracing"
# By file, the digest that the workers have loaded.
_loaded: dict[Path, str] = {}
_started: dict[str, workers.Worker] = {}
_last_solution: Path | None = None


def source_of(kernel: Kernel, sizes: Sizes | None = None) -> Source:
    if kernel.src is None:
        return Source(kernel.name, pickled=_pickled(kernel))
    digest = artifacts.digest([read_bytes(file) for file in python_files.gather(kernel)])
    if _loaded.setdefault(kernel.src, digest) != digest:
        # Operators that a module has registered cannot be unloaded.
        for worker in _started.values():
            worker.close()
        _loaded.clear()
        _loaded[kernel.src] = digest
    theirs = {name: value for name, value in (sizes or {}).items() if name not in (CONFIG, CONFIGS, COMBINED, GRAD)}
    integers = tuple((name, value) for name, value in theirs.items() if isinstance(value, int))
    problem = Problem(path, integers) if (path := python_files.problem_of(kernel)) else None
    return Source(kernel.name, kernel.src, kernel.entry, python_files.search_path(kernel), problem=problem)


def make_room_for(solution: Kernel) -> None:
    """No solution meets what another has patched or registered."""
    global _last_solution
    if solution.src != _last_solution:
        for name in filter(lambda name: "solutions" in name, _started):
            _started[name].close()
    _last_solution = solution.src


def _pickled(kernel: Kernel) -> bytes:
    try:
        import cloudpickle
    except ModuleNotFoundError:
        remedy = 'Run `pip install "kernvet[pytorch]"`, or give a file as `src` and a name as `entry`.'
        raise InputError("sending a function to the virtual GPU needs cloudpickle", kernel.name, remedy) from None

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            # cloudpickle would drop the file's name, by which Triton finds a kernel's source and a finding its line.
            if isinstance(value, types.CodeType):
                return marshal.loads, (marshal.dumps(value),)
            # Such as `torch.ops`, which cloudpickle takes for an object.
            if isinstance(value, types.ModuleType) and type(value) is not types.ModuleType:
                return pkgutil.resolve_name, (value.__name__.replace(".", ":", 1),)
            if type(value).__module__ == "torch._ops" and callable(value):
                return pkgutil.resolve_name, (f"torch:ops.{value}",)
            triton = sys.modules.get("triton")
            if triton and isinstance(value, triton.JITFunction):
                options = {
                    name: getattr(value, name) for name in ("do_not_specialize", "do_not_specialize_on_alignment")
                }
                return partial(triton.jit, debug=value.debug, noinline=value.noinline, **options), (value.fn,)
            return super().reducer_override(value)

    try:
        Pickler(file := io.BytesIO()).dump(kernel.function)
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        remedy = "Define it in a module that can be imported, or give its file as `src`."
        raise InputError(
            f"the function cannot be sent to the virtual GPU: {abridged(str(error))}", kernel.name, remedy
        ) from None
    return file.getvalue()


def ask(kernel: Kernel, question: str, *arguments: object, deadline: Deadline = Deadline(), arch: str = "") -> Any:  # noqa: B008
    """`question` is a `module:function` of `virtual_gpu.tracing`. Compiling is not charged."""
    capability = capability_of(arch or kernel.arch or "sm_80", "arch")
    # A solution may be out to cheat, so it has a process that never holds the reference's results.
    is_solution = kernel.reference is not None and python_files.problem_of(kernel) is not None
    name = f"pytorch{' solutions' * is_solution} for sm_{capability}"
    worker = _started[name] = workers.shared(name, {"OMP_NUM_THREADS": "1"})
    seconds = min(deadline.seconds_left, budget.CHECK_SECONDS)
    patience = seconds + budget.SLOW_TOOL_SECONDS
    try:
        with uncharged():
            answer, charged = worker.call(
                f"{_MODULE}.start:answer", capability, seconds, question, pickle.dumps(arguments), seconds=patience
            )
    except workers.TimedOut:
        raise Undecided(f"the function was still running after {patience:.0f} s", kernel.name) from None
    charge(charged)
    return answer
