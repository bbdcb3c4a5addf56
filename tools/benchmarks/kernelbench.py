"""Checks a fixed random sample of the solutions on KernelBench's leaderboard, as a Markdown table.

It takes a checkout of github.com/ScalingIntelligence/KernelBenchLeaderboard at 97eb76ef618f. A solution that `equiv`
leaves undecided is also fuzzed.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from pathlib import Path

import kernvet

_SEED = 24


def _sample(assets: Path, count: int) -> list[tuple[str, str]]:
    """Each solution's name, with its problem's."""
    listed = sorted(
        (each["file"], "l{}_p{}".format(*re.findall(r"\d+", title)[:2]))
        for title, solutions in json.loads((assets / "data.json").read_text()).items()
        for each in solutions
    )
    return random.Random(_SEED).sample(listed, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--count", type=int, default=60, help="the size of the sample")
    parser.add_argument("--only", default="", help="a regular expression for the solutions or problems to try")
    parser.add_argument("--seconds", type=float, default=60, help="the limit for each check, less its build")
    parser.add_argument("--out", type=Path, help="a folder for the reports")
    options = parser.parse_args()
    assets, verdicts = options.checkout / "docs/assets", Counter[str]()
    print("| Problem | Solution | `equiv` | `fuzz` | Seconds |\n|---|---|---|---|---|")
    for solution, problem in _sample(assets, options.count):
        if not re.search(options.only, f"{solution} {problem}"):
            continue
        files, started = (assets / f"solutions/{solution}.py", assets / f"problems/{problem}.py"), time.monotonic()
        found = dict.fromkeys(("equiv", "fuzz"), "")
        for check in found:
            out = options.out and options.out / f"{problem}_{solution[:8]}_{check}"
            found[check] = str(kernvet.check_solution(*files, check, seconds=options.seconds, out=out).verdict)
            if found[check] in ("proved", "failed"):
                break
        verdicts[found["equiv"]] += 1
        row = (problem, solution[:8], *found.values(), f"{time.monotonic() - started:.0f}")
        print(f"| {' | '.join(row)} |", flush=True)
    print("\n" + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))


if __name__ == "__main__":
    main()
