from pathlib import Path

import jax.numpy as jnp

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata" / "indirection" / "kernels.cu"


def embedding(entry, assume):
    args = ["y: out f32[3, 4]", "table: in f32[7, 4]", "ids: in s32[3]", "width: s32 = 4"]
    return kernvet.cuda_kernel(src=SOURCE, entry=entry, args=args, grid=[3], block=[4], assume=assume)


def look_up(table, ids):
    return table[ids]


def test_a_gather_is_proved_within_its_assumed_range():
    assert kernvet.equiv(embedding("embed", ["0 <= ids < 7"]), reference=look_up).verdict == "proved"


def test_a_gather_that_is_wrong_for_one_index_fails():
    report = kernvet.equiv(embedding("embed_wrong_at_five", ["0 <= ids < 7"]), reference=look_up)
    assert [finding.kind for finding in report.findings] == ["wrong_value"]


def test_an_index_that_may_leave_the_table_is_a_finding():
    report = kernvet.equiv(embedding("embed", ["0 <= ids <= 7"]))
    assert [finding.kind for finding in report.findings] == ["out_of_bounds_read"]


def test_a_histogram_by_atomics_is_proved():
    args = ["counts: out s32[8] = 0", "x: in u8[10]", "n: s32 = 10"]
    kernel = kernvet.cuda_kernel(src=SOURCE, entry="histogram", args=args, grid=[1], block=[4])
    report = kernvet.equiv(kernel, reference=lambda x: (x[:, None] % 8 == jnp.arange(8)).sum(0, dtype=jnp.int32))
    assert report.verdict == "proved"


def test_a_choice_between_two_pointers_is_proved():
    args = ["y: out f32[8]", "a: in f32[8]", "b: in f32[8]", "flags: in s32[8]"]
    kernel = kernvet.cuda_kernel(src=SOURCE, entry="either_buffer", args=args, grid=[1], block=[8])
    assert kernvet.equiv(kernel, reference=lambda a, b, flags: jnp.where(flags > 0, a, b)).verdict == "proved"
