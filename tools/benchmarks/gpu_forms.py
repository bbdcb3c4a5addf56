"""Compares the PTX executor with a Hopper GPU, bit for bit, on each form of an instruction."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "py" / "tests"))

from kernvet.cli.exits import Status, guarded  # noqa: E402
from kernvet.executors.devices import access  # noqa: E402
from kernvet.executors.devices.cuda_driver import DriverError  # noqa: E402
from kernvet.support.deadlines import Deadline  # noqa: E402
from kernvet.support.errors import InputError  # noqa: E402
from support.form_comparison import all_forms, difference, on_gpu, operands_of  # noqa: E402
from support.forms import Form  # noqa: E402


def compare(form: Form, seeds: int) -> tuple[str, str]:
    """An outcome and its details."""
    for seed in range(seeds):
        operands = operands_of(form.sources, seed)
        try:
            results = on_gpu(form, operands)
        except DriverError as error:
            return "faults", error.message
        except InputError as error:  # Some forms need a later GPU.
            return "refused", error.message
        if details := difference(form, operands, results):
            return "approximate" if re.search(r"\.(approx|full)\b", form.name) else "differs", details
    return "same", ""


def compare_all(options: argparse.Namespace) -> Status:
    print(access.describe("gpu"))
    tally: Counter[str] = Counter()
    with access.on("gpu", Deadline()):
        for form in all_forms().values():
            if options.pattern.search(form.name):
                outcome, details = compare(form, options.seeds)
                tally[outcome] += 1
                if details:
                    print(f"{outcome}: {form.name}: {details}", flush=True)
    if not tally.keys() - {"refused"}:
        raise InputError("no form ran", remedy="Check the pattern, and that the GPU is an sm_90.")
    print(", ".join(f"{outcome} {count}" for outcome, count in tally.most_common()))
    return Status.FAILED if tally["differs"] or tally["faults"] else Status.OK


def main() -> int:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("pattern", nargs="?", type=re.compile, default="", help="only the forms whose names match")
    flags.add_argument("--seeds", type=int, default=2, help="sets of operands for each form")
    options = flags.parse_args()
    return guarded(lambda: compare_all(options))


if __name__ == "__main__":
    sys.exit(main())
