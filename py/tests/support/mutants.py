"""Mutates the PTX and HLO of proved pairs. The prover gets no help from real runs, which only judge its verdicts."""

import contextlib
import dataclasses
import random
import re
from collections import Counter
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import kernvet
from kernvet import frontends, hlo, ptx
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.fuzz.distributions import ORDINARY
from kernvet.fuzz.inputs import InputSource
from kernvet.prove.goals import Goals
from kernvet.prove.symbolic import run_both
from kernvet.spec.assume import assumptions
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, KernvetError, Undecided, Unsupported
from kernvet.values.exact import EXACT

SOURCE = Path(__file__).parents[3] / "testdata/prove/tiny.cu"
FOUR = "y: out f32[4]; x: in f32[4]"


def huber(x, w):
    capped = jnp.minimum(abs(x - w), 1)
    return capped * (abs(x - w) - capped / 2) + (jnp.maximum(x, -w[0]) + w[0]) / 3


def bits(x):
    h, other = x ^ x >> 7, x[::-1]
    return (h & 255 | (other & 255) << 8 | (h & 0xFF00) << 8 | other >> 8 << 24) + (h >> 8 & 15) + h % 10


PAIRS = {
    "matmul": ("y: out f32[2, 2]; x: in f32[2, 4]; w: in f32[4, 2]", lambda x, w: x @ w),
    "softmax": (FOUR, lambda x: jax.nn.softmax(x)),
    "layer_norm": (f"{FOUR}; w: in f32[4]", lambda x, w: (x - x.mean()) / jnp.sqrt(x.var() + 0.25) * w),
    "huber": (f"{FOUR}; w: in f32[4]", huber),
    "gate": (f"{FOUR}; w: in f32[4]", lambda x, w: w * (1 + jnp.tanh(x / 2)) / 2),
    "argmax": ("y: out s32[1]; x: in f32[8]", lambda x: x.argmax()),
    "pick": (
        "y: out f32[4]; x: in f32[4, 3]; label: in s32[4]",
        lambda x, label: jnp.where(label < 0, 0, 1 - x[jnp.arange(4), label]),
    ),
    "histogram": ("y: out s32[4]; label: in s32[4]", lambda label: (label == jnp.arange(4)[:, None]).sum(1)),
    "sort": (FOUR, lambda x: jnp.sort(x)),
    "quantise": ("y: out s32[4]; x: in f32[4]", lambda x: jnp.round(jnp.clip(4 * x, -7, 7)).astype(jnp.int32)),
    "bits": ("y: out u32[4]; x: in u32[4]", bits),
}
ALIKE = [
    "lt le gt ge eq ne",
    "LT LE GT GE EQ NE",
    "add sub mul",
    "min max",
    "and or xor",
    "shl shr",
    "s32 u32",
    "rni rzi rmi",
    "ex2 lg2",
    "sqrt rsqrt",
    "bfly up down",
    "neg abs",
    "add subtract multiply divide minimum maximum",
    "exponential tanh negate abs sqrt",
    "shift-left shift-right-logical shift-right-arithmetic",
    "round-nearest-even floor round-nearest-afz",
]
SWAPS = {word: [w for line in ALIKE if word in line.split() for w in line.split()] for word in " ".join(ALIKE).split()}
PTX_TOKEN = re.compile(r"%[a-z]+\d+|0f[0-9A-F]{8}|(?<![\w.$%])-?\d+\b|@!?|\b[a-z]\w*")
HLO_TOKEN = re.compile(r"%[\w.-]+|(?<![\w.\[%])-?\d+(?:\.\d+)?\b(?![\w,]*\])|\b[a-zA-Z][a-zA-Z-]*")


@dataclasses.dataclass
class Pair:
    kernel: PtxProgram
    reference: object
    samples: list

    def with_text(self, language, text):
        if language == "hlo":
            return self.kernel, dataclasses.replace(self.reference, module=hlo.parse(text, "mutant.hlo"), text=text)
        kernel = self.kernel
        return PtxProgram(kernel.kernel, kernel.case, ptx.parse(text, "mutant.ptx"), kernel.entry), self.reference

    def lines(self, language):
        text = self.reference.text if language == "hlo" else self.kernel.module.text
        return re.sub(r", metadata=\{.*\}|\s*\.(loc|file)\s.*", "", text).splitlines()


@cache
def pair(name):
    args, reference = PAIRS[name]
    assume = ["-1 <= label < 3"] * ("label" in args)
    declared = {"args": args.split("; "), "grid": 1, "block": 4, "assume": assume, "reference": reference}
    kernel = kernvet.cuda_kernel(src=SOURCE, entry=name, **declared)
    built = frontends.load(kernel, cases(kernel)[0])
    program, source, samples = PtxProgram(kernel, built.case, built.module, built.entry), InputSource(built), []
    rng = np.random.default_rng(0)
    # Coarse floats bring ties and boundaries.
    for number, step in enumerate((2.0**-10, 1, 0.5, 2.0**-10, 2, 0.125, 1, 2)):
        inputs = source.draw(ORDINARY, number)
        for key, array in inputs.items():
            if array.dtype.kind == "f":
                inputs[key] = (np.rint(array / step) * step).astype(array.dtype)
            elif array.dtype.kind == "u":
                inputs[key] = rng.integers(0, 1 << 32, array.shape, array.dtype)
        samples.append(inputs)
    return Pair(program, frontends.load_reference(built), samples)


def mutate(lines, language, rng):
    """Changes an operand, a constant, a predicate, an index or an operation, or drops a barrier or a store."""
    is_code = (lambda line: " = " in line) if language == "hlo" else re.compile(r"\s+[a-z@].*;").match
    at = rng.choice([number for number, line in enumerate(lines) if is_code(line)])
    line, earlier = lines[at], "\n".join(lines[:at])
    if re.match(r"\s+(bar|st|atom|red)\.", line) and rng.random() < (0.9 if "bar" in line else 0.2):
        return [*lines[:at], *lines[at + 1 :]]
    pattern, start = (HLO_TOKEN, line.index(" = ")) if language == "hlo" else (PTX_TOKEN, 0)
    tokens = [token for token in pattern.finditer(line, start) if token[0] in SWAPS or not token[0][0].isalpha()]
    if not tokens:
        return lines
    token = rng.choice(tokens)
    old = token[0]
    if old in SWAPS:
        new = rng.choice(SWAPS[old])
    elif old[0] == "@":
        new = "@" if old == "@!" else "@!"
    elif old[0] == "%" and language == "ptx":
        new = rng.choice(re.findall(re.sub(r"\d+", r"\\d+", old), earlier) or [old])
    elif old[0] == "%":
        shape = re.findall(rf"{re.escape(old)} = (\S+)", earlier)
        new = (
            rng.choice(re.findall(rf"(%\S+) = {re.escape(shape[-1])} ", earlier.rpartition("{\n")[2]) or [old])
            if shape
            else old
        )
    elif old.startswith("0f"):
        new = f"0f{int(old[2:], 16) ^ 1 << rng.choice([14, 18, 21, 22, 23, 24, 31]):08X}"
    elif "." in old:
        new = str(float(old) * rng.choice([-1, 0, 0.5, 1.01, 2]))
    else:
        new = str(rng.choice([int(old) + step for step in (-4, -2, -1, 1, 2, 4)] + [0, 2 * int(old)]))
    return [*lines[:at], line[: token.start()] + new + line[token.end() :], *lines[at + 1 :]]


def told_apart(kernel, reference, samples):
    """Inputs on which the reference is not finite are outside what a proof promises."""
    for inputs in samples:
        ours, theirs = (side.interpret(EXACT, inputs, Deadline.after(10)) for side in (kernel, reference))
        if ours.faults or theirs.faults:
            return True
        got, expected = (side.outputs["y"].astype(np.float64) for side in (ours, theirs))
        tolerance = 1e-4 if ours.outputs["y"].dtype.kind == "f" else 0
        if np.isfinite(expected).all() and not np.allclose(got, expected, rtol=tolerance, atol=tolerance):
            return True
    return False


class NoRuns:
    """The solver's first model ends the attempt."""

    failed = False

    def replay(self, assignment):
        self.failed = True
        return True

    def search(self):
        return self.failed

    def confirm_lost_rounding(self, why):
        return self.search()


def is_proved(kernel, reference, seconds):
    deadline, runs = Deadline.after(seconds), NoRuns()
    with contextlib.suppress(Undecided, Unsupported, InputError):
        goals = Goals(
            run_both(kernel, reference, {}, deadline), assumptions(kernel.kernel, kernel.case), runs, 0, deadline
        )
        return goals.why_unproved() is None and not runs.failed
    return False


def campaign(count, seed, seconds=4.0):
    """Tries distinct mutants that run. Gives a tally by language and outcome, and the texts of the false proofs."""
    rng, seen, tally, false_proofs = random.Random(seed), set(), Counter(), []
    while tally.total() < count:
        name, language = rng.choice(list(PAIRS)), rng.choice(["ptx", "ptx", "hlo"])
        original = lines = pair(name).lines(language)
        for _ in range(rng.choice([1, 1, 1, 2])):
            lines = mutate(lines, language, rng)
        if lines == original or (text := "\n".join(lines)) in seen:
            continue
        seen.add(text)
        try:
            sides = pair(name).with_text(language, text)
            differs = told_apart(*sides, pair(name).samples)
        except KernvetError:
            continue
        proved = is_proved(*sides, seconds)
        tally[language, "told apart" if differs else "not told apart", "proved" if proved else "not proved"] += 1
        if differs and proved:
            false_proofs.append((name, [line for line in lines if line not in original], text))
    return tally, false_proofs
