"""One row for each language. Its functions are named by text, so that only the front end in use is imported."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from kernvet.spec.kernel import Kernel, Language
from kernvet.support.lookup import function_named


class Runner(Enum):
    """What makes a real run of a program."""

    PTX = auto()
    XLA = auto()
    NATIVE = auto()
    VIRTUAL_GPU = auto()
    ITS_STEPS = auto()


class FrontEnd(NamedTuple):
    """Functions are `"module:function"`, under `kernvet.frontends`. All but `load` are optional."""

    runner: Runner
    # From a Kernel and a Case to a Program.
    load: str
    # By which the command line knows its files.
    suffixes: tuple[str, ...] = ()
    # From a Kernel to one with the configs that its source declares.
    configured: str = ""
    # From a Kernel and a seed to its cases, where the source has a say in them.
    cases: str = ""
    # From a Kernel to the one that is loaded when it serves as a reference.
    as_reference: str = ""


FRONT_ENDS = {
    Language.HLO: FrontEnd(Runner.XLA, "hlo.modules:load", (".hlo", ".mlir", ".pb", ".mlirbc", ".stablehlo", ".txt")),
    Language.CUDA: FrontEnd(Runner.PTX, "cuda:load", (".cu", ".cuh")),
    Language.PTX: FrontEnd(Runner.PTX, "ptx.program:load", (".ptx",)),
    Language.JAX: FrontEnd(Runner.XLA, "jax.function:load", (".py",)),
    Language.CC: FrontEnd(
        Runner.NATIVE, "cc:load", (".c", ".cc", ".cpp", ".cxx"), as_reference="cc.sanitizers:switched_off"
    ),
    # Its files are told from JAX's by their decorators.
    Language.TRITON: FrontEnd(Runner.PTX, "triton:load", configured="triton:configured", cases="triton:cases"),
    Language.TORCH: FrontEnd(Runner.VIRTUAL_GPU, "pytorch.program:load", cases="pytorch.cases:cases"),
    Language.SEQUENCE: FrontEnd(Runner.ITS_STEPS, "sequence.program:load"),
}


def imported(function: str) -> Callable[..., Any]:
    return function_named(f"kernvet.frontends.{function}")


def runner_of(kernel: Kernel) -> Runner:
    return FRONT_ENDS[kernel.language].runner


def runs_on_xla(kernel: Kernel) -> bool:
    return runner_of(kernel) is Runner.XLA
