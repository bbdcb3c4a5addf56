"""A JAX function means what it says: its widths, its platform, its constants and its promises."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import kernvet
from kernvet import frontends
from kernvet.cli.main import main
from kernvet.executors import targets
from support.hlo_tools import interpret, load

INTEGERS = ["y: out s32[2]", "q: in s32[2]"]
Q = {"q": np.array([1 << 16, -3 << 16], np.int32)}
INDEXED = ["y: out f32[8]", "x: in f32[8]", "i: in s32[8]"]
IN_RANGE = ["0 <= i < 8"]
PROMISE = "promise_in_bounds"


@jax.jit
def fixed_point_square(q):
    return ((q.astype(jnp.int64) * q) >> 16).astype(jnp.int32)


def verdicts(kernel):
    return [kernvet.fuzz(kernel).verdict, kernvet.equiv(kernel).verdict]


@pytest.mark.parametrize(
    "function",
    [
        fixed_point_square,
        fixed_point_square,  # JAX warns of a narrowed type only the first time.
        lambda q: (jnp.int64(q) * q >> 16) & 0xFFFFFFFF,
        lambda q: jnp.max(jnp.einsum("i,j->ij", q, q, preferred_element_type="int64"), 1) >> 16,
        lambda q: (q * jnp.ones(2)).astype("uint64") * 0 + (abs(q).astype(np.uint64) ** 2 >> 16),
    ],
)
def test_64_bit_integers_keep_their_width(function):
    kernel = load(kernvet.jax_kernel(function, args=INTEGERS, reference=function))
    for program in (kernel, frontends.load_reference(kernel)):
        assert interpret(program, Q)["y"].tolist() == [1 << 16, 9 << 16]
        assert "f64" not in program.text


SHIFT = np.array([2**32] * 2)


def shifted(q):
    return q * SHIFT


@pytest.mark.parametrize(
    "reference",
    [
        lambda q: q * np.int64(1) * q >> 16,
        lambda q: np.ones(2, "int64") * q * q >> 16,
        jax.jit(lambda q: (shifted(q) >> 48) * q),
        lambda q: (shifted(q.astype(jnp.int64)) >> 48) * q,
    ],
)
def test_so_do_numpys_in_a_reference(reference):
    kernel = load(kernvet.jax_kernel(lambda q: q, args=INTEGERS, reference=reference))
    assert interpret(frontends.load_reference(kernel), Q)["y"].tolist() == [1 << 16, 9 << 16]


def test_a_function_that_names_no_wide_type_stays_narrow():
    program = load(kernvet.jax_kernel(lambda q: jnp.sum(q) * np.arange(2) * q.astype(int), args=INTEGERS))
    assert "s64" not in program.text


@pytest.mark.parametrize(("target", "added"), [(targets.X86, 1), (targets.GPU_COMPILER, 2), (targets.TPU, 3)])
def test_lowered_for_the_executors_platform(tmp_path, target, added):
    (tmp_path / "k.py").write_text(
        "from jax import lax\ndef k(q):\n"
        "    return lax.platform_dependent(cpu=lambda: 1, cuda=lambda: 2, tpu=lambda: 3) + 0 * q\n"
    )
    with targets.in_force(target):
        assert interpret(load(kernvet.jax_kernel(tmp_path / "k.py", "k", INTEGERS)), Q)["y"].tolist() == [added] * 2


@pytest.mark.parametrize(
    "window",
    [
        lambda table: lax.dynamic_slice(table, [jnp.uint8(160)], [4]),
        lambda table: lax.dynamic_slice(table, [jnp.uint8(80) * jnp.uint8(2)], [4]),
        lambda table: lax.cond(
            table[0] == 0, lambda: lax.dynamic_slice(table, [np.uint8(160)], [4]), lambda: table[:4]
        ),
    ],
)
def test_xlas_exporter_folds_nothing(window):
    program = load(kernvet.jax_kernel(window, args=["y: out f32[4]", "table: in f32[256]"]))
    assert "dynamic-slice(" in program.text
    assert interpret(program, {"table": np.arange(256, dtype=np.float32)})["y"].tolist() == [160, 161, 162, 163]


def test_nor_in_a_stablehlo_file(tmp_path):
    window = jax.jit(lambda table: lax.dynamic_slice(table, [jnp.uint8(160)], [1]))
    table = np.arange(256, dtype=np.float32)
    (tmp_path / "m.mlir").write_text(window.lower(table).as_text())
    assert interpret(load(tmp_path / "m.mlir"), {"in0": table})["out0"].tolist() == [160]


@pytest.mark.parametrize(
    ("function", "assume", "promise"),
    [
        (lambda x, i: x.at[i].add(x, unique_indices=True), IN_RANGE, "unique_indices"),
        (lambda x, i: x.at[i].max(x, indices_are_sorted=True), IN_RANGE, "indices_are_sorted"),
        (lambda x, i: x.at[i].get(indices_are_sorted=True), IN_RANGE, "indices_are_sorted"),
        (lambda x, i: jax.ops.segment_sum(x, i, 8, indices_are_sorted=True), IN_RANGE, "indices_are_sorted"),
        (lambda x, i: jax.grad(lambda v: v.at[i].get(unique_indices=True) @ x)(x), IN_RANGE, "unique_indices"),
        (lambda x, i: x.at[i].get(mode=PROMISE), ["0 <= i <= 8"], PROMISE),
        (lambda x, i: x + x.at[i[0]].get(mode=PROMISE), [], PROMISE),
        (lambda x, i: x.at[i].add(x, mode=lax.GatherScatterMode.PROMISE_IN_BOUNDS), [], PROMISE),
        (lambda x, i: jnp.take_along_axis(x, i, 0, mode=PROMISE), [], PROMISE),
    ],
)
@pytest.mark.parametrize("has_reference", [False, True])
def test_a_promise_that_inputs_can_break_is_a_finding(function, assume, promise, has_reference):
    kernel = kernvet.jax_kernel(function, args=INDEXED, assume=assume, reference=function if has_reference else None)
    for report in (kernvet.fuzz(kernel), kernvet.equiv(kernel)):
        assert [(each.kind, each.message.split("`")[1]) for each in report.findings] == [("undefined_value", promise)]


def test_a_proof_finds_the_one_input_that_breaks_a_promise(tmp_path):
    (tmp_path / "k.py").write_text(
        "import jax.numpy as jnp\ndef k(x, i):\n"
        "    return x.at[jnp.arange(8) + (i * 7 == 864192)].add(x, unique_indices=True)\n"
    )
    (finding,) = kernvet.equiv(kernvet.jax_kernel(tmp_path / "k.py", "k", INDEXED), out=tmp_path).findings
    assert (finding.kind, finding.sites[0].line) == ("undefined_value", 3)
    assert main(["replay", finding.reproducer]) == 1


def test_a_reduction_must_start_from_a_neutral_value():
    kernel = kernvet.jax_kernel(lambda x, i: x + lax.reduce(x[1:], x[0], lax.add, [0]), args=INDEXED)
    for check in (kernvet.fuzz, kernvet.equiv):
        assert ["not neutral" in each.message for each in check(kernel, lambda x: x + x.sum()).findings] == [True]


def guarded(x, i):
    return lax.cond(i[0] < i[1], lambda: x.at[i[:2]].add(x[:2], unique_indices=True), lambda: x)


def strided(x, i):
    grid = x.reshape(2, 4)
    rows = jax.vmap(lambda row, start: lax.dynamic_slice(row, [start], [2]))(grid, i[:2])
    return grid.at[:, ::-2].add(rows).at[i[2]].mul(2).ravel() + jax.vmap(lambda j: x[j])(i)


@pytest.mark.parametrize(
    ("function", "attributes"),
    [
        (lambda x, i: x[i], {}),
        (lambda x, i: x.at[i].get(mode=PROMISE), {"assume": IN_RANGE}),
        (lambda x, i: x.at[(i[0] + jnp.arange(8)) % 8].add(x, unique_indices=True), {"assume": IN_RANGE}),
        (lambda x, i: x.at[i].set(x, unique_indices=True), {"inputs": lambda rng: {"i": rng.permutation(8)}}),
        (guarded, {"assume": IN_RANGE}),
        (strided, {}),
    ],
)
def test_a_promise_that_holds_is_no_obstacle(function, attributes):
    assert verdicts(kernvet.jax_kernel(function, args=INDEXED, reference=function, **attributes)) == [
        "passed",
        "proved",
    ]
