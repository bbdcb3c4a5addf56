"""A quick share of the mutation campaign, which tools/benchmarks/mutation_campaign.py runs in full."""

import pytest

from support import mutants


@pytest.mark.parametrize("name", mutants.PAIRS)
def test_the_original_is_proved_and_runs_alike(name):
    pair = mutants.pair(name)
    assert not mutants.told_apart(pair.kernel, pair.reference, pair.samples)
    assert mutants.is_proved(pair.kernel, pair.reference, seconds=120)


def test_no_mutant_that_runs_tell_apart_is_proved():
    tally, false_proofs = mutants.campaign(count=80, seed=0)
    assert not false_proofs
    assert tally["ptx", "told apart", "not proved"] > 20
    assert tally["hlo", "told apart", "not proved"] > 5
