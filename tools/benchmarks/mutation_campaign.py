"""Mutates the PTX and HLO of proved pairs, and fails if a mutant that real runs tell from its reference is proved."""

import argparse
import importlib
import sys
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[2] / "py" / "tests"))
    start = time.monotonic()
    tally, false_proofs = importlib.import_module("support.mutants").campaign(options.count, options.seed)
    print("| Mutated | Real runs | Prover | Mutants |\n|---|---|---|---|")
    for key, count in sorted(tally.items()):
        print(f"| {' | '.join(key)} | {count:,} |")
    print(f"\n{tally.total():,} mutants, {len(false_proofs)} false proofs, {time.monotonic() - start:.0f} s.")
    for name, changed, text in false_proofs:
        print(f"\nA false proof of {name}, with the lines {changed}:\n{text}")
    sys.exit(bool(false_proofs))


if __name__ == "__main__":
    main()
