"""A campaign of generated programs, timed in CPU seconds. StableHLO's interpreter then judges every failing program."""

import argparse
import collections
import contextlib
import os
import sys
from pathlib import Path

import numpy as np

import kernvet
from kernvet import hlo
from kernvet.compilers.isolation.example import named
from kernvet.compilers.programs import batch, campaign
from kernvet.frontends.hlo.modules import from_module
from kernvet.frontends.jax import worker as jax_worker
from kernvet.fuzz.expectation import as_real
from kernvet.fuzz.trial import Trial
from kernvet.spec.proto.fuzzing_pb2 import Campaign
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline
from kernvet.support.workers import run_tool


class Enough(Exception):
    pass


def cpu_seconds(process: int | str) -> float:
    """With all its descendants, living or dead."""
    folder, ticks, children = Path("/proc", str(process)), 0, []
    with contextlib.suppress(OSError):
        ticks = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:15]))
        children = [child for file in folder.glob("task/*/children") for child in file.read_text().split()]
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


class Log:
    def __init__(self, enough_causes: int | None) -> None:
        self.hits: list[batch.Hit] = []
        self.state = Campaign()
        self.seconds = 0.0
        self._enough_causes, self._shown = enough_causes, 0

    def __call__(self, state: Campaign, outcome: batch.Outcome) -> None:
        self.state, self.seconds = state, max(self.seconds, cpu_seconds(os.getpid()))
        self.hits += outcome.hits
        for cause in state.causes[self._shown :]:
            same = f"  (a form of `{cause.form_of}`)" if cause.form_of else ""
            print(
                f"{self.seconds:6.0f} CPU s {cause.found_after:7,} programs  {cause.isolation.cause}{same}", flush=True
            )
        self._shown = len(state.causes)
        if self._enough_causes and sum(not (c.form_of or c.symptom) for c in state.causes) >= self._enough_causes:
            raise Enough


def second_opinion(hit: batch.Hit) -> str:
    """XLA's result is outside our bounds at the finding's cell. So it is wrong if the second reference's is inside."""
    program = from_module(hlo.parse(hit.text, "hit"), hit.text)
    expected = (
        Trial(program, None, Deadline()).expectation(named(program, hit.arrays), True).outputs[hit.finding.buffer]
    )
    output = program.output_names.index(hit.finding.buffer)
    try:
        theirs = jax_worker.run("kernvet.hunt.xla.in_jax:evaluate", hit.text, hit.arrays, output, seconds=600)
    except (kernvet.KernvetError, RuntimeError):
        return "NO ANSWER"
    inside = expected.contains(np.asarray(as_real(theirs)).astype(expected.bits.dtype))
    return "confirmed" if inside[tuple(hit.finding.index)] else "FALSE"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a campaign that is there is resumed")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--programs", type=int)
    parser.add_argument("--causes", type=int, help="stop at so many silent ones")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    log, settings = (
        Log(options.causes),
        Settings(options.seed, deadline=Deadline.after(options.seconds), out=options.out),
    )
    with contextlib.suppress(Enough):
        result = campaign.run(settings, campaign.Plan(options.programs, jobs=options.jobs, resume=True, observer=log))
        print(*result.fuzzing.notes, sep="\n")
    print(f"{log.state.totals.programs:,} programs; this run took {log.seconds:.0f} CPU seconds", flush=True)
    names = {cause.isolation.cause: cause.form_of or cause.isolation.cause for cause in log.state.causes}
    for cause in (cause for cause in log.state.causes if not cause.form_of):
        hits = (hit for hit in log.hits if names[hit.cause] == cause.isolation.cause)
        opinions = collections.Counter(second_opinion(hit) if hit.finding.buffer else hit.finding.kind for hit in hits)
        script = Path(cause.finding.reproducer, "reproduce.py")
        repeats = script.exists() and run_tool([sys.executable, script], 300).returncode != 0
        print(
            f"{cause.isolation.cause:45} {'repeats' if repeats else 'DOES NOT REPEAT'} in plain jax; {dict(opinions)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
