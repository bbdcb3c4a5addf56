"""Proves kernels at two sizes, one with ten times the work, each in a process of its own. Prints a Markdown table."""

import argparse
import multiprocessing
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import kernvet
from kernvet.spec.kernel import Kernel

_SOURCE = """
extern "C" __global__ void naive(float* o, const float* q, const float* k, const float* v, int m, int n) {
  for (int row = 0; row < m; ++row) {
    float sums[32] = {}, total = 0;
    for (int key = 0; key < n; ++key) {
      float score = 0;
      for (int d = 0; d < 32; ++d) score += q[row * 32 + d] * k[key * 32 + d];
      float weight = expf(score);
      total += weight;
      for (int d = 0; d < 32; ++d) sums[d] += weight * v[key * 32 + d];
    }
    for (int d = 0; d < 32; ++d) o[row * 32 + d] = sums[d] / total;
  }
}

extern "C" __global__ void online(float* o, const float* q, const float* k, const float* v, int m, int n) {
  int row = blockIdx.x, d = threadIdx.x;
  float sum = 0, total = 0, peak = -INFINITY;
  for (int first = 0; first < n; first += 32) {
    float score = 0;
    for (int i = 0; i < 32; ++i) score += q[row * 32 + i] * k[(first + d) * 32 + i];
    float higher = fmaxf(peak, score);
    for (int step = 16; step; step /= 2) higher = fmaxf(higher, __shfl_xor_sync(~0u, higher, step));
    float own = expf(score - higher), scale = expf(peak - higher);
    sum *= scale, total *= scale, peak = higher;
    for (int key = 0; key < 32; ++key) {
      float weight = __shfl_sync(~0u, own, key);
      sum += weight * v[(first + key) * 32 + d], total += weight;
    }
  }
  o[row * 32 + d] = sum / total;
}

extern "C" __global__ void product(float* c, const float* a, const float* b, int n) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += a[blockIdx.x * n + i] * b[i * 64 + threadIdx.x];
  c[blockIdx.x * 64 + threadIdx.x] = sum;
}
"""


def attention(source: Path, rows: int, keys: int) -> Kernel:
    args = [f"o: out f32[{rows}, 32]", f"q: in f32[{rows}, 32]", *(f"{name}: in f32[{keys}, 32]" for name in "kv")]
    args += [f"m: s32 = {rows}", f"n: s32 = {keys}"]
    reference = kernvet.cuda_kernel(src=source, entry="naive", args=args, grid=1, block=1)
    return kernvet.cuda_kernel(src=source, entry="online", args=args, grid=rows, block=32, reference=reference)


def product(source: Path, depth: int) -> Kernel:
    args = ["c: out f32[64, 64]", f"a: in f32[64, {depth}]", f"b: in f32[{depth}, 64]", f"n: s32 = {depth}"]
    return kernvet.cuda_kernel(src=source, entry="product", args=args, grid=64, block=64, reference=lambda a, b: a @ b)


_KERNELS = {
    "Attention, 16 rows of 256 keys, with more keys": lambda source, times: attention(source, 16, int(256 * times)),
    "The same, with more rows": lambda source, times: attention(source, int(16 * times), 256),
    "Matmul 64 × 64 × 512, made deeper": lambda source, times: product(source, int(512 * times)),
}


def measure(name: str, source: Path, times: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes, beyond what a far smaller case has taken to import and compile."""
    costs = []
    for size in (1 / 8, times):
        report = kernvet.equiv(_KERNELS[name](source, size))
        assert report.verdict == "proved", report
        costs.append((time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
    return costs[1][0] - costs[0][0], costs[1][1] - costs[0][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows")
    only = parser.parse_args().only
    print("| Proof | CPU time | At ten times the work | Memory | At ten times the work |\n|---|---|---|---|---|")
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, fresh:
        (source := Path(scratch, "kernels.cu")).write_text(_SOURCE)
        for name in (each for each in _KERNELS if re.search(only, each)):
            # The first fills the cache of compiled loops.
            _, small, large = (fresh.submit(measure, name, source, times).result() for times in (1, 1, 10))
            ratios = [f"{after / max(before, 1e-9):.1f}×" for before, after in zip(small, large, strict=True)]
            print(f"| {name} | {small[0]:.2f} s | {ratios[0]} | {small[1]:.0f} MB | {ratios[1]} |", flush=True)


if __name__ == "__main__":
    main()
