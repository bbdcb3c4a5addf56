"""How often the paired timing sees a difference that is not there, and how often it misses a slowdown of 3%."""

import argparse
import os
from pathlib import Path

from kernvet.layout import timing
from kernvet.layout.programs.declaration import Declaration
from kernvet.layout.programs.steps import Compiled
from kernvet.support.deadlines import Deadline
from kernvet.support.workers import scratch

# The slower build does 3% more of the same work.
SOURCE = """
int main(void) {
  volatile unsigned state = 1;
  for (long step = 0; step < PERCENT * 100000L; step++) state = state * 1664525 + 1013904223;
}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--same", type=int, default=100, help="trials of a binary against itself")
    parser.add_argument("--slower", type=int, default=20, help="trials against the slower one")
    options = parser.parse_args()
    with scratch.folder() as folder:
        Path(folder, "work.c").write_text(SOURCE)
        usual, slower = (
            Compiled.from_sources(
                Declaration(srcs=(str(folder / "work.c"),), defines=(f"PERCENT={percent}",), held_out=""),
                folder / str(percent),
                Deadline(),
            )
            for percent in (100, 103)
        )

        def trials(other, count):
            return [timing.compare(usual.plain, other.plain, usual.declared.testing, Deadline()) for _ in range(count)]

        same, slow = trials(usual, options.same), trials(slower, options.slower)
    print(f"load {os.getloadavg()[0]:.1f}; at most {max(each.pairs for each in same + slow)} pairs a trial")
    alarms = sum(not each.gain_low <= 0 <= each.gain_high for each in same)
    print(f"against itself: a difference in {alarms} of {len(same)}")
    print(f"3% slower: caught in {sum(each.gain_high < 0 for each in slow)} of {len(slow)}")


if __name__ == "__main__":
    main()
