"""What a check needs of its executor, before any case runs and while one does."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from kernvet.frontends.nvcc_options import names_a_target
from kernvet.frontends.table import runs_on_xla
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.settings import Settings
from kernvet.support.errors import InputError


def device_for(kernel: Kernel, check: str, executor: str) -> str:
    """For the report. Raises NoDevice, which nothing excuses."""
    if executor == "x86":
        return ""
    from kernvet.executors import targets
    from kernvet.executors.devices import access

    if check != "equiv":
        return access.describe(executor)
    if not runs_on_xla(kernel):
        remedy = "Use the x86 executor, whose proof is about the kernel's own PTX."
        raise InputError(f"`equiv` on {executor} validates XLA, so it takes only JAX and HLO", kernel.name, remedy)
    return f"none; compiled for {access.describe_compiler(targets.BY_NAME[f'{executor}_compiler'])}"


def for_executor(kernel: Kernel, executor: str) -> Kernel:
    """On a GPU, a kernel that names no target is built for that one."""
    if executor != "gpu":
        return kernel
    steps = tuple(replace(step, kernel=for_executor(step.kernel, executor)) for step in kernel.steps)
    if kernel.language not in (Language.CUDA, Language.TRITON) or kernel.arch or names_a_target(kernel.copts):
        return replace(kernel, steps=steps)
    from kernvet.executors.devices import access

    return replace(kernel, arch=access.gpu().arch)


def device_held(check: str, settings: Settings) -> AbstractContextManager[None]:
    if settings.executor == "x86" or check == "equiv":
        return nullcontext()
    from kernvet import executors

    return executors.on(settings.executor, settings.deadline)
