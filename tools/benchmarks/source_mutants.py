"""Rewrites kernels' sources, and fails if kernvet passes one that float64 shows to be wrong, or fails a right one."""

import argparse
import importlib
import os
import re
import sys
import time
from functools import partial
from pathlib import Path

from kernvet.frontends import artifacts

ROOT = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY") or Path(__file__).parents[2])


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="more files that define KERNELS, or folders of them")
    parser.add_argument("--out", type=Path, required=True, help="keeps the mutants, their truth and the verdicts")
    parser.add_argument("--filter", default="", help="regular expressions for KERNEL or KERNEL/MUTANT")
    parser.add_argument("--wrong", type=int, default=6, help="truly wrong mutants of each kernel")
    parser.add_argument("--right", type=int, default=2, help="right rewrites of each kernel")
    parser.add_argument("--seed", type=int, default=0, help="chooses the mutants, and the ground truth's inputs")
    parser.add_argument("--judge-seed", type=int, default=0, help="the seed of fuzz and equiv")
    parser.add_argument("--proof-seconds", type=float, default=60, help="the limit of each equiv; 0 leaves it out")
    parser.add_argument("--truth-only", action="store_true", help="leave out the judge")
    parser.add_argument("--keep-agreed", action="store_true", help="judge again only what was not caught or clean")
    return parser.parse_args()


def main() -> None:
    options = arguments()
    sys.path.append(str(Path(__file__).parents[2] / "py" / "tests"))
    campaigns, judging, subjects = (
        importlib.import_module(f"support.rewrites.{name}") for name in ("campaign", "judging", "subjects")
    )
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    out, (kernels, _, mutants) = options.out.absolute(), options.filter.partition("/")
    artifacts.use(out / "compiled", writable=True)
    judge = (
        None if options.truth_only else judging.Judge(options.judge_seed, options.proof_seconds, options.keep_agreed)
    )
    log = partial(print, flush=True)
    campaign = campaigns.Campaign(out, judge, options.wrong, options.right, options.seed, mutants, log)

    start = time.monotonic()
    for path in (ROOT / "kernels", ROOT / "testdata" / "rewrites", *options.paths):
        for subject in subjects.subjects(path.absolute()):
            if re.search(kernels, subject.name):
                log(f"{time.monotonic() - start:5.0f} s  {subject.name}", file=sys.stderr)
                campaign.add(subject)
    if not campaign.tally:
        sys.exit(f"Nothing matches `{options.filter}`.")
    log(f"\n{campaign.table()}\n\n{len(campaign.mistakes)} misses and false alarms, {time.monotonic() - start:.0f} s.")
    sys.exit(bool(campaign.mistakes))


if __name__ == "__main__":
    main()
