import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kernvet.layout.policies.annealing import anneal
from kernvet.layout.policies.colouring import SETS
from kernvet.layout.policies.pages import ANY_SET, first_lines
from kernvet.layout.policies.tables import NO_WAY
from kernvet.layout.policies.windows import WORDS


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


def test_annealing_takes_unused_lines_out_of_a_hot_run():
    """Each block is one whole line, so the cache alone has no preference."""
    is_hot = np.array([1, 0, 1, 0, 1, 0, 0, 1])
    runs, lengths = np.zeros((8, 8), np.int32), np.zeros(8, np.int64)
    runs[0], lengths[0] = range(8), 8
    blocks = np.array([[64, number, 1, NO_WAY, NO_WAY, 64 * hot] for number, hot in enumerate(is_hot)], np.int32)
    bits = np.zeros((8, WORDS), np.uint64)
    bits[is_hot == 1, 0] = 2**64 - 1
    pairs = np.random.default_rng(0).integers(0, 8, (500, 2), np.int32)
    anneal(runs, lengths, blocks, np.zeros((8, 2)), bits, pairs, 5000)
    found = [run[:length] for run, length in zip(runs, lengths, strict=True) if length]
    assert sorted(np.concatenate(found)) == list(range(8))
    assert all(len(set(is_hot[run])) == 1 for run in found)
