"""Fuzzes each module in a folder, and prints its verdict and the share of its cells that was judged."""

import argparse
import resource
import time
from pathlib import Path

import kernvet


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="folders of .hlo and .mlir files, or such files")
    parser.add_argument("--seconds", type=float, default=300, help="for each module")
    parser.add_argument("--out", type=Path, help="where to save reproducers")
    options = parser.parse_args()
    found = (file for path in options.paths for file in (sorted(path.iterdir()) if path.is_dir() else [path]))
    failures = 0
    for file in (file for file in found if file.suffix in (".hlo", ".mlir")):
        started = time.process_time()
        try:
            out = options.out and options.out / file.stem
            report = kernvet.fuzz(kernvet.hlo_module(file), seconds=options.seconds, out=out)
        except kernvet.InputError as error:
            print(f"{file.name:60} refused      {error.message}", flush=True)
            continue
        fuzzing, failures = report.cases[0].fuzzing, failures + (report.verdict == "failed")
        fusions = fuzzing.fusions
        print(
            f"{file.name:60} {report.verdict:12} {fuzzing.cells_judged / max(1, fuzzing.cells):4.0%} of cells,",
            f"{fusions.cells_judged / max(1, fusions.cells):4.0%} in {fusions.count} fusions,",
            f"{time.process_time() - started:.1f} s outside XLA,",
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB",
            report if report.verdict == "failed" else report.reason.partition("\n")[0],
            flush=True,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
