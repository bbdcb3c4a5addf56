"""The files that show a traced fault to somebody who has only jax."""

import json
from pathlib import Path

import numpy as np

from kernvet.compilers.isolation.tracing import Trace
from kernvet.executors import targets, xla, xla_variants
from kernvet.frontends import supplied
from kernvet.frontends.jax import worker as jax_worker
from kernvet.fuzz.trial import Trial
from kernvet.hlo import printer
from kernvet.spec import dtypes
from kernvet.spec.dtypes import S64, U64, Array
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided

_FORMAT_VERSION = 1
_RUNS_TO_SEE_A_RACE = 500
_REGRESSION_TEST = '''"""Fails for as long as XLA gets small.hlo wrong. Run it with python or pytest."""

import subprocess
import sys
import unittest
from pathlib import Path


class RegressionTest(unittest.TestCase):
    def test_xla_gives_the_right_result(self):
        script = Path(__file__).with_name("reproduce.py")
        run = subprocess.run([sys.executable, script], capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)


if __name__ == "__main__":
    unittest.main()
'''


def files_for(trace: Trace) -> dict[str, bytes | str]:
    small, program = trace.small, trace.small.program
    about = {
        "format_version": _FORMAT_VERSION,
        "found_with": jax_worker.versions(),
        "cause": trace.cause,
        "inputs": [[array.dtype.name, array.shape] for array in small.arrays],
        "output": program.output_names.index(trace.finding.buffer) if trace.finding.buffer else 0,
        "platform": "cpu" if targets.current().device == "x86" else targets.current().device,
        "options": dict(xla_variants.options_of(trace.variant)),
        "runs": _RUNS_TO_SEE_A_RACE if trace.is_race else 3,
        "stub": printer.stub_text(program.module) if xla.runs_as_written(program) else "",
    }
    files: dict[str, bytes | str] = {
        "small.hlo": xla.text_of(program),
        "small.npz": supplied.to_npz(small.inputs | _expected(trace)),
        "small.json": json.dumps(about, indent=2) + "\n",
        "reproduce.py": Path(__file__).with_name("reproduce.py").read_text(),
        "regression_test.py": _REGRESSION_TEST,
    }
    if trace.flag:
        files["avoid.txt"] = trace.flag + "\n"
    if trace.kernel:
        files["fusion.hlo"] = xla.text_of(trace.kernel.program)
    return files


def _expected(trace: Trace) -> dict[str, Array]:
    if trace.finding.kind == Kind.CRASH:
        return {}
    expectation = Trial(trace.small.program, None, Deadline()).expectation(trace.small.inputs, thorough=True)
    if isinstance(expectation, Undecided):
        return {}
    expected = expectation.outputs[trace.finding.buffer]
    mid, radius = expected.enclosure.mid, expected.enclosure.radius
    if dtypes.is_float(expected.bits.dtype):
        return {"expected": mid, "radius": radius}
    wide = U64 if expected.bits.dtype == U64 else S64
    return {"expected": expected.bits.astype(wide), "radius": np.where(expected.certain, 0.0, np.inf)}
