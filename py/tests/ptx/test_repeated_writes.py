"""Many threads store one value, more often than can all be remembered."""

import numpy as np
import pytest

import kernvet
from kernvet.ptx.memory.repeats import RepeatedWrites
from kernvet.ptx.memory.shadow import TIME_SHIFT

SOURCE = """
__global__ void k(int* y, const int* x, int rounds) {
  __shared__ int flag[1];
  for (int i = 0; i < rounds; ++i) flag[x[i]] = 7;
  y[threadIdx.x] = flag[x[rounds]];
}
"""


@pytest.mark.parametrize("rounds", [1, 64, 65, 66, 200])
def test_each_thread_may_read_what_it_stored_with_the_others(rounds, tmp_path):
    (tmp_path / "k.cu").write_text(SOURCE)
    args = ["y: out s32[1024]", "x: in s32[201]", f"rounds: s32 = {rounds}"]
    kernel = kernvet.cuda_kernel(src=tmp_path / "k.cu", entry="k", args=args, grid=1, block=1024)
    assert kernvet.run(kernel, {"x": np.zeros(201, np.int32)})["y"].tolist() == [7] * 1024


def test_obsolete_stores_are_forgotten_though_nothing_reads_them():
    repeats, writes, threads = RepeatedWrites(), np.zeros(2, np.int64), np.arange(1024)
    writes[1] = 1 << TIME_SHIFT
    repeats.add(np.array([4]), writes[1:].copy(), writes, 4)
    for time in range(2, 1000):
        writes[0] = time << TIME_SHIFT
        repeats.add(0 * threads, writes[0] | threads, writes, 4)
    assert sum(len(offsets) for offsets, _ in repeats._chunks) < 100_000
    offsets, records = repeats.current(writes, 4)
    assert offsets.tolist() == [4] + [0] * 1024
    assert records.tolist() == [writes[1], *(writes[0] | threads)]
