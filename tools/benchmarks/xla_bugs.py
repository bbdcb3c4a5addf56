"""Fuzzes each module of testdata/hlo_bugs from its text alone, and says whether the verdict suits its kind."""

import argparse
import json
from pathlib import Path

import kernvet
from kernvet.frontends.jax import worker as jax_worker

FOLDER = Path(__file__).parents[2] / "testdata/hlo_bugs"


def is_right(module: kernvet.Kernel, report: kernvet.Report, kind: str, seconds: float) -> bool:
    if kind == "miscompile":
        return report.verdict == "failed" and bool(report.cases[0].fuzzing.isolations)
    if kind == "accuracy":
        return report.verdict == "failed" or bool(report.warnings)
    if kind == "special_value":
        is_warned = report.verdict == "passed" and bool(report.warnings)
        return is_warned and kernvet.fuzz(module, strict=True, seconds=seconds).verdict == "failed"
    return report.verdict == "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="names or kinds")
    parser.add_argument("--seconds", type=float, default=300, help="for each module")
    options, wrong = parser.parse_args(), 0
    for name, about in json.loads((FOLDER / "index.json").read_text()).items():
        if options.only and not {name, about["kind"]} & set(options.only):
            continue
        kind = about["kind"] if jax_worker.jaxlib_version() in about["differs_in"] else "right here"
        module = kernvet.hlo_module(FOLDER / f"{name}.hlo")
        report = kernvet.fuzz(module, seconds=options.seconds)
        suits = is_right(module, report, kind, options.seconds)
        wrong += not suits
        causes = [f"{each.cause}: {each.avoiding_flag}" for each in report.cases[0].fuzzing.isolations]
        warnings = sorted({warning.kind for warning in report.warnings})
        print(f"{'ok' if suits else 'WRONG':6}{name:31}{kind:14}{report.verdict:8}", *causes, *warnings, flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
