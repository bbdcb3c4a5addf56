"""Random programs whose threads all go their own ways, against the same programs run one thread at a time."""

import random

import numpy as np
import pytest

import kernvet

THREADS = 40
PRELUDE = """
__device__ __noinline__ unsigned mix(unsigned a, unsigned b) {
  for (unsigned i = 0; i < b % 3; ++i) { if (a & 4) return a ^ b; a = a * 5 + 1; }
  return a + b;
}
"""
PYTHON_PRELUDE = """
def mix(a, b):
    for _ in range(b % 3):
        if a & 4: return a ^ b
        a = (a * 5 + 1) % 2**32
    return (a + b) % 2**32
"""


class Writer:
    """Writes each program twice, in CUDA and in Python."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def value(self, depth=2):
        rng = self.rng
        if depth == 0:
            return rng.choice(["a", "b", "c", str(rng.randrange(1, 9)), f"kept[{rng.choice('abc')} & 3]"])
        left, right = self.value(depth - 1), self.value(rng.randrange(depth))
        return f"mix({left}, {right})" if rng.random() < 0.1 else f"(({left} {rng.choice('+-*^')} {right}) & 0xffff)"

    def statements(self, depth, in_loop):
        pairs = [self.statement(depth, in_loop) for _ in range(self.rng.randrange(1, 4))]
        return "{" + "\n".join(cuda for cuda, _ in pairs) + "}", [f" {line}" for _, lines in pairs for line in lines]

    def statement(self, depth, in_loop):
        rng, value = self.rng, self.value()
        kind = rng.choice(["set", "set", "leave"] + ["if", "if", "for"] * (depth > 0))
        if kind == "set":
            line = f"{rng.choice(['a', 'b', 'c', 'kept[a & 3]'])} = {value}"
            return f"{line};", [line]
        if kind == "leave":
            way = rng.choice(["break", "continue"]) if in_loop and rng.random() < 0.8 else "return a"
            return f"if ({value} % 5 == 1) {way};", [f"if {value} % 5 == 1: {way}"]
        body, lines = self.statements(depth - 1, in_loop or kind == "for")
        if kind == "for":
            return f"for (unsigned n = {value} % 5; n; --n) {body}", [f"for _ in range({value} % 5):", *lines]
        other, other_lines = self.statements(depth - 1, in_loop)
        return f"if ({value} % 3) {body} else {other}", [f"if {value} % 3:", *lines, "else:", *other_lines]


@pytest.mark.parametrize("seed", range(20))
def test_each_thread_computes_what_it_would_alone(seed, tmp_path):
    body, lines = Writer(seed).statements(4, False)
    result = "return a ^ b ^ c ^ kept[0] ^ kept[3]"
    (tmp_path / "random.cu").write_text(f"""{PRELUDE}
__device__ unsigned work(unsigned a, unsigned b, unsigned c) {{ unsigned kept[4] = {{1, 2, 3, 4}}; {body} {result}; }}
extern "C" __global__ void kernel(unsigned *y, const unsigned *x) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = work(x[3 * i], x[3 * i + 1], x[3 * i + 2]);
}}""")
    scope = {}
    exec("\n".join([PYTHON_PRELUDE, "def work(a, b, c):", " kept = [1, 2, 3, 4]", *lines, f" {result}"]), scope)
    x = np.random.default_rng(seed).integers(0, 1 << 16, (2 * THREADS, 3), np.uint32)
    args = [f"y: out u32[{2 * THREADS}]", f"x: in u32[{2 * THREADS}, 3]"]
    kernel = kernvet.cuda_kernel(src=tmp_path / "random.cu", entry="kernel", args=args, grid=[2], block=[THREADS])
    assert kernvet.run(kernel, {"x": x})["y"].tolist() == [scope["work"](*row) for row in x.tolist()]
