"""A case whose reference has few threads is judged on a replay of the proof's run."""

import numpy as np
import pytest

import kernvet
from kernvet import frontends
from kernvet.fuzz.expectation import expect
from kernvet.prove.batch.recording import Recording, Replayed
from kernvet.prove.counterexample import refuting
from kernvet.prove.symbolic import run_both
from kernvet.support.deadlines import Deadline
from kernvet.values.bounds import Bounds
from kernvet.values.dependence import Dependence
from kernvet.values.exact import EXACT

SOURCE = """
#include <mma.h>
#define KERNEL(name, body) extern "C" __global__ void name(float* y, const float* x) { \\
  for (int row = threadIdx.x; row < 4; row += blockDim.x) { const float* v = x + 8 * row; float s = 0; body; } }
#define EACH _Pragma("unroll") for (int i = 0; i < 7; ++i)
KERNEL(squares, EACH s = fmaf(v[i], v[i], s); y[row] = s)
KERNEL(halves, __half2 h = __hmul2(__floats2half2_rn(v[0], v[1]), __floats2half2_rn(v[2], 3));
       y[row] = __low2float(h) - __high2float(h))
KERNEL(spread, EACH s += v[i]; float m = s / 7; s = 0; EACH s += (v[i] - m) * (v[i] - m); y[row] = s)
KERNEL(one_pass, float m = 0; EACH m += v[i]; EACH s += v[i] * v[i]; y[row] = s - m * m / 7)
KERNEL(nudged, EACH s = fmaf(v[i], v[i], s); y[row] = s * 1.001f)
KERNEL(masked, EACH s = fmaf(v[i], v[i], s); y[row] = s + 0 * v[7])
KERNEL(divided, EACH s = fmaf(v[i], v[i], s); y[row] = s + 0 * (1 / v[0]))
extern "C" __global__ void tiles(float* y, const float* x) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) __half factors[256];
  __shared__ __align__(32) float products[256];
  for (int i = threadIdx.x; i < 256; i += 32) factors[i] = x[i % 29];
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, __half, row_major> a;
  fragment<matrix_b, 16, 16, 16, __half, row_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  load_matrix_sync(a, factors, 16), load_matrix_sync(b, factors, 16), fill_fragment(c, 0);
  mma_sync(c, a, b, c);
  store_matrix_sync(products, c, 16, mem_row_major);
  __syncthreads();
  if (threadIdx.x < 4) y[threadIdx.x] = products[37 * threadIdx.x];
}
KERNEL(decides, y[row] = v[0] > v[1] ? v[2] : v[3])
"""


@pytest.fixture(scope="module")
def declare(tmp_path_factory):
    (source := tmp_path_factory.mktemp("replays") / "rows.cu").write_text(SOURCE)
    args = ["y: out f32[4]", "x: in f32[4, 8]"]
    return lambda entry, threads=1: kernvet.cuda_kernel(src=source, entry=entry, args=args, grid=1, block=threads)


def both(kernel):
    program = frontends.load(kernel, frontends.cases(kernel)[0])
    run = run_both(program, None, {}, Deadline())
    return program, Replayed(program, run.terms, run.ours, {})


@pytest.mark.parametrize("entry", ["squares", "halves", "spread", "masked"])
@pytest.mark.parametrize("scale", [1, 1e-20, 300, np.inf])
def test_a_replay_has_the_programs_bits_and_no_wider_bounds(declare, entry, scale):
    sides = both(declare(entry))
    inputs = {"x": (np.random.default_rng(0).standard_normal((4, 8)) * scale).astype(np.float32)}
    assert sides[1].recording
    np.testing.assert_array_equal(*(side.interpret(EXACT, inputs, Deadline()).outputs["y"] for side in sides))
    real, replayed = (expect(side, Bounds(), inputs, Deadline()).outputs["y"].enclosure for side in sides)
    np.testing.assert_array_equal(real.mid, replayed.mid)
    assert (replayed.radius <= real.radius).all()


def test_a_replay_knows_a_tensor_cores_factors_as_such(declare):
    inputs = {"x": np.random.default_rng(0).standard_normal((4, 8)).astype(np.float32)}
    sides = both(declare("tiles", 32))
    assert sides[1].recording
    real, replayed = (expect(side, Bounds(), inputs, Deadline()).outputs["y"].enclosure for side in sides)
    np.testing.assert_allclose(real.mid, replayed.mid)
    assert (replayed.radius <= real.radius * 1.001).all() and (replayed.flags == real.flags).all()


@pytest.mark.parametrize("entry", ["squares", "masked"])
def test_a_replay_uses_the_cells_that_the_program_does(declare, entry):
    def used(side):
        domain = Dependence()
        x = domain.follow(np.ones((4, 8), np.float32))
        return domain.used(side.interpret(domain, {"x": x}, Deadline()).outputs.values(), [x])[0].tolist()

    assert list(map(used, both(declare(entry)))) == [[[True] * 7 + [entry == "masked"]] * 4] * 2


def test_a_decision_is_not_recorded(declare):
    assert both(declare("decides"))[1].recording is None


@pytest.mark.parametrize(
    ("entry", "reference", "verdict"),
    [
        ("spread", "spread", "proved"),
        ("decides", "decides", "proved"),
        ("one_pass", "spread", "failed"),
        ("nudged", "squares", "failed"),
        ("masked", "squares", "failed"),
        ("divided", "squares", "failed"),
    ],
)
def test_replays_change_no_finding(declare, monkeypatch, entry, reference, verdict):
    def outcome():
        report = kernvet.equiv(declare(entry, 4), declare(reference))
        return report.verdict, [(each.kind, each.message) for each in (*report.findings, *report.warnings)]

    replays, replay = [], Recording.replay
    monkeypatch.setattr(Recording, "replay", lambda *arguments: replays.append(1) or replay(*arguments))
    monkeypatch.setattr(refuting, "_CELLS_WORTH_A_REPLAY", 1)
    found = outcome()
    assert (found[0], bool(replays)) == (verdict, entry != "decides")
    monkeypatch.setattr(refuting, "_THREADS_WORTH_A_REPLAY", 0)
    assert outcome() == found
