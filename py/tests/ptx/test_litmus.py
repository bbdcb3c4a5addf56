"""kernvet against a plain model of the ISA's axioms, on the litmus tests and on random programs and their mutants."""

import pytest

from support.memory_model import comparison, litmus, programs


def _assert_agrees(program, folder, **keywords):
    result = comparison.compare(program, folder, **keywords)
    assert result.agrees, f"the model says `{result.model}`, and kernvet `{result.kernvet}`\n{result.detail}"


@pytest.mark.parametrize("name", litmus.TABLE)
def test_a_litmus_test(name, tmp_path):
    _assert_agrees(litmus.TABLE[name].program, tmp_path, ask=comparison.explore)


# A narrow read after a poll that may miss a write, and a `__syncwarp` whose mask leaves out a lane that has exited.
@pytest.mark.parametrize("seed", [2841, 5373])
def test_a_rare_program_and_all_its_mutants(seed, tmp_path):
    program = programs.generate(seed)
    for number, each in enumerate([program, *(mutant for _, mutant in programs.sample_mutants(program, seed, None))]):
        _assert_agrees(each, tmp_path / str(number), ask=comparison.explore)


@pytest.mark.parametrize("seed", range(150))
def test_a_random_program_and_its_mutants(seed, tmp_path):
    program = programs.generate(seed)
    for number, each in enumerate([program, *(mutant for _, mutant in programs.sample_mutants(program, seed, most=2))]):
        _assert_agrees(each, tmp_path / str(number), ask=comparison.explore)


@pytest.mark.parametrize("seed", range(200, 240))
def test_the_checks_on_a_random_program(seed, tmp_path):
    _assert_agrees(programs.generate(seed), tmp_path / "proof")
    _assert_agrees(programs.generate(seed), tmp_path / "fuzz", ask=comparison.fuzz, every_schedule=False)
