"""The plain model of PTX's memory axioms, which judges the executor, is itself held to known answers."""

from collections import Counter

import pytest

from support.memory_model import axioms, comparison, litmus, programs
from support.memory_model.axioms import Op, Program


def _two_blocks(*threads):
    return Program(tuple(litmus.PLACEMENTS["grid"][:2]), threads)


@pytest.mark.parametrize("name", litmus.TABLE)
def test_a_litmus_test_has_its_known_answer(name):
    test = litmus.TABLE[name]
    judgement = axioms.judge(test.program)
    assert (bool(judgement.races), judgement.visible_race) == (test.is_racy, test.is_racy)
    assert judgement.outcomes and not judgement.deadlocks
    if test.weak_outcome:
        reads = {outcome[: len(test.weak_outcome)] for outcome in judgement.outcomes}
        assert (test.weak_outcome in reads) == test.is_allowed


def test_a_lock_loses_no_update():
    assert axioms.judge(litmus.TABLE["lock-gpu-grid"].program).outcomes == {(210, 0)}


def test_a_flag_that_may_be_overwritten_before_it_is_seen_deadlocks():
    stores = tuple(Op("store", "gx", "volatile", value=value) for value in (1, 0))
    assert axioms.judge(_two_blocks(stores, (Op("load", "gx", "volatile", until=1),))).deadlocks


def test_a_poll_that_fails_can_race():
    stores = Op("store", "gx", value=1), Op("store", "gx", "release", value=2)
    judgement = axioms.judge(_two_blocks(stores, (Op("load", "gx", "acquire", until=2, shown=True),)))
    assert judgement.races == {((0, 0), (1, 0))} and not judgement.visible_race


@pytest.mark.parametrize("second", [litmus.WRITE, litmus.READ._replace(shown=False)])
def test_an_equal_store_or_a_discarded_read_races_harmlessly(second):
    assert comparison.classify(axioms.judge(_two_blocks((litmus.WRITE,), (second,)))) == "races harmlessly"


@pytest.mark.parametrize(("fences", "expected"), [(0, "varies"), (1, "varies unless reads acquire"), (2, "steady")])
def test_volatile_data_never_races_but_may_be_stale(fences, expected):
    write, read = (op._replace(sem="volatile") for op in (litmus.WRITE, litmus.READ))
    flag, spin = Op("red", "gx", "relaxed", value=1), Op("load", "gx", "relaxed", until=1)
    fence = (Op("fence", "", "membar", "gpu"),)
    program = _two_blocks((write, *fence * (fences > 0), flag), (spin, *fence * (fences > 1), read))
    assert comparison.classify(axioms.judge(program)) == expected


def test_skipping_equivalent_interleavings_changes_no_answer():
    small = [program for program in map(programs.generate, range(300)) if len(program.ops()) <= 10]
    assert len(small) > 100
    for program in small:
        quick, full = axioms.judge(program), axioms.judge(program, every_interleaving=True)
        assert bool(quick.races) == bool(full.races), comparison.describe(program)
        assert quick.races or quick == full, comparison.describe(program)


def test_about_half_of_the_random_programs_race():
    answers = Counter(comparison.classify(axioms.judge(programs.generate(seed))) for seed in range(400))
    assert 140 < answers["races"] + answers["races on some schedules"] < 240
    assert answers["steady"] > 120 and answers["varies"] > 10 and answers["races on some schedules"] > 5


def test_every_mutant_of_message_passing_races():
    mutants = programs.mutants(litmus.TABLE["MP-gpu-grid"].program)
    assert len(mutants) == 5 and all(axioms.judge(mutant).visible_race for mutant in mutants.values())
