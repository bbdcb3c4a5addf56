"""Puts random concurrent programs and their mutants to kernvet and to a plain model of PTX's memory axioms."""

import argparse
import importlib
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[2] / "py" / "tests"))
axioms, comparison, litmus, programs, rendering = (
    importlib.import_module(f"support.memory_model.{name}")
    for name in ("axioms", "comparison", "litmus", "programs", "rendering")
)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many random programs")
    parser.add_argument("--seed", type=int, default=0, help="the first program's; the rest count on from it")
    parser.add_argument("--mutants", type=int, help="at most this many of each race-free program, not all")
    parser.add_argument("--litmus", action="store_true", help="the litmus tests too")
    parser.add_argument("--public", action="store_true", help="ask both kernvet.fuzz and kernvet.equiv")
    parser.add_argument("--show", type=int, default=5, help="how many disagreements to print and keep")
    parser.add_argument("--out", type=Path, help="keeps their PTX; by default a temporary folder")
    return parser.parse_args()


def subjects(options: argparse.Namespace) -> Iterator[tuple[str, str, Any]]:
    if options.litmus:
        yield from (("litmus", name, test.program) for name, test in litmus.TABLE.items())
    for seed in range(options.seed, options.seed + options.count):
        yield "random", f"seed {seed}", (program := programs.generate(seed))
        for change, mutant in programs.sample_mutants(program, seed, options.mutants):
            yield "mutant", f"seed {seed}, {change}", mutant


def main() -> None:
    options = arguments()
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    out = (options.out or Path(tempfile.mkdtemp(prefix="memory_model."))).absolute()
    checks = {"equiv": comparison.prove, "fuzz": comparison.fuzz} if options.public else {"runs": comparison.explore}
    totals: Counter[tuple[str, str, str, str, bool]] = Counter()
    wrong, start = [], time.monotonic()
    for number, (group, name, program) in enumerate(subjects(options)):
        folder = out / str(number)
        for check, function in checks.items():
            result = comparison.compare(program, folder, function, every_schedule=check != "fuzz")
            totals[group, check, result.model, result.kernvet, result.agrees] += 1
            if not result.agrees:
                wrong.append((len(program.ops()), number, f"{check} of {name}", program, result))
        shutil.rmtree(folder)

    for _, number, name, program, result in sorted(wrong)[: options.show]:
        comparison.declare(program, axioms.judge(program), out / str(number))
        print(f"{name}: the model says `{result.model}`, and kernvet `{result.kernvet}`")
        print(f"{out / str(number)}: {rendering.launch(program)}\n{result.detail}\n")
    print(f"{'':14}{'model':29}{'kernvet':20}{'count':>7}")
    for (group, check, model, answer, agrees), count in sorted(totals.items()):
        print(f"{group:8}{check:6}{model:29}{answer:20}{count:7}{'' if agrees else '  DISAGREE'}")
    print(f"\n{len(wrong)} disagreements in {totals.total()} comparisons, {time.monotonic() - start:.0f} s.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
