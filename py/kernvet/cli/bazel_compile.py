"""The build action of a kernel: checks its declaration, and compiles it at each of its sizes."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from kernvet import frontends
from kernvet.api.driver import cases_of
from kernvet.cli.exits import Status, guarded
from kernvet.frontends import artifacts
from kernvet.spec.case import Case
from kernvet.spec.expectations import reason_for
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.serialize import from_spec, read_spec
from kernvet.support.errors import Undecided, Unsupported
from kernvet.support.workers import Crashed


def compile_kernel(spec: Path, out: Path) -> Status:
    artifacts.use(out, writable=True)
    kernel = from_spec(read_spec(spec), Path())
    # A PyTorch function compiles its own kernels as it runs.
    if kernel.language is Language.TORCH:
        return Status.OK
    # The tests meet the same obstacle and give it as their verdict, to which `allow_unknown` can apply.
    # After a crash or a hang the other sizes would only take as long again.
    with contextlib.suppress(Undecided, Crashed):
        for case in cases_of(kernel, seed=0):
            with contextlib.suppress(Unsupported):
                frontends.precompile(kernel, case)
                _precompile_layout(kernel, case)
    return Status.OK


def _precompile_layout(kernel: Kernel, case: Case) -> None:
    if kernel.language is Language.CC and not reason_for("layout_x86", kernel.skip):
        from kernvet.layout import precompile

        precompile(kernel, case)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spec", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args(arguments)
    return guarded(lambda: compile_kernel(options.spec, options.out))


if __name__ == "__main__":
    sys.exit(main())
