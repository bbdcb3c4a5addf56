"""A wrong trip count can make a loop endless in one of the modules that tracing tries."""

import numpy as np
import pytest

from kernvet import hlo
from kernvet.compilers.isolation.example import Failure, Probe, named, portable
from kernvet.compilers.isolation.tracing import trace
from kernvet.executors import xla
from kernvet.executors.xla_variants import without_pass
from kernvet.fuzz.trial import Trial
from kernvet.support import workers
from kernvet.support.deadlines import Deadline

# XLA counts this loop's rounds wrongly. The steps after it are there to be cut away.
MISCOUNTED = """
goes_on {
  state = (u8[], u16[1]) parameter(0)
  i = u8[] get-tuple-element(state), index=0
  two = u8[] constant(2)
  ROOT more = pred[] compare(two, i), direction=LE
}
step {
  state = (u8[], u16[1]) parameter(0)
  i = u8[] get-tuple-element(state), index=0
  x = u16[1] get-tuple-element(state), index=1
  minus_one = u8[] constant(255)
  next = u8[] add(i, minus_one)
  zeros = u16[1] count-leading-zeros(x)
  ROOT after = (u8[], u16[1]) tuple(next, zeros)
}
ENTRY main {
  x = u16[1] parameter(0)
  three = u8[] constant(3)
  start = (u8[], u16[1]) tuple(three, x)
  loop = (u8[], u16[1]) while(start), condition=goes_on, body=step
  last = u16[1] get-tuple-element(loop), index=1
  ROOT result = u16[1] add(last, x)
}
"""


@pytest.fixture
def failure():
    program = portable(hlo.parse(MISCOUNTED, "miscounted"))
    inputs = named(program, [np.array([1], np.uint16)])
    return Failure(program, inputs, "", Trial(program, None, Deadline()).check(inputs).findings[0])


def hang(monkeypatch, when):
    """Gives the list of the seconds that each run which hung was allowed."""
    real, allowed = xla.call, []

    def call(function, *args, seconds):
        if function == "run" and when(args[0]):
            allowed.append(seconds)
            raise workers.TimedOut("XLA did not finish")
        return real(function, *args, seconds=seconds)

    monkeypatch.setattr(xla, "call", call)
    return allowed


def test_a_smaller_module_that_hangs_does_not_take_all_the_time(failure, monkeypatch):
    allowed = hang(monkeypatch, lambda plan: "while(" in plan.text and "u16[1] add(" not in plan.text)
    found = trace(failure, Deadline.after(3600))
    assert found.faulty_pass == "while-loop-trip-count-annotator"
    assert allowed and max(allowed) < 300


def test_a_flag_under_which_it_hangs_is_no_cure(failure, monkeypatch):
    probe, variant = Probe(failure, Deadline.after(3600)), without_pass("while-loop-trip-count-annotator")
    assert probe.is_cured(failure.program, failure.inputs, variant)
    hang(monkeypatch, lambda plan: True)
    assert not probe.is_cured(failure.program, failure.inputs, variant)
