import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kernvet.layout.policies.pages import ANY_SET, first_lines
from kernvet.layout.policies.reuses import SETS


@given(st.lists(st.tuples(st.integers(1, 600), st.integers(ANY_SET, SETS - 1), st.integers(0, 255)), min_size=1))
def test_runs_keep_their_sets_and_do_not_overlap(runs):
    lengths, sets, bits = np.array(runs).T
    starts = first_lines(lengths, sets, bits.astype(np.uint64)[:, None])
    assert np.all((starts % SETS == sets) | (sets == ANY_SET))
    ranked = np.argsort(starts)
    assert np.all((starts + lengths)[ranked[:-1]] <= starts[ranked[1:]])


def test_runs_of_one_phase_share_a_page():
    """Two runs want each set, and the phases come in no regular order."""
    sets, phases = np.repeat([0, 16, 32, 48], 2), np.array([1, 2, 2, 1, 2, 1, 1, 2])
    pages = first_lines(np.full(8, 16), sets, phases.astype(np.uint64)[:, None]) // 64
    assert len(set(pages[phases == 1])) == len(set(pages[phases == 2])) == 1
