"""`.equiv` from source to verdict."""

import json
from importlib.metadata import version
from pathlib import Path

import pytest

import kernvet
from kernvet import prove
from kernvet.fuzz import reproducer
from kernvet.prove.counterexample.refuting import Runs
from kernvet.spec.settings import Settings
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided

TESTDATA = Path(__file__).parents[3] / "testdata"
FLOATS = ("y: out f32[32]", "x: in f32[32]")

# The kind of the finding, and a line that it names.
BUGS = {
    "dropped_vector_tail": ("wrong_value", 14),
    "eps_misplaced": ("wrong_value", 24),
    "missing_barrier": ("race", 20),
    "online_softmax_nan": ("special_value", 25),
    "threshold_boundary": ("wrong_value", 12),
    "uninit_accumulator": ("uninitialized_read", 16),
    "unmasked_tail_store": ("out_of_bounds_write", 22),
}

# Miscompiled by jaxlib 0.10.2.
CURED = ["abs_of_wrapped_square", "crop_into_reduce_window", "ds_of_ds", "folded_clz_negative", "while_trip_count"]
CURED *= version("jaxlib") != "0.10.2"


def check(kernel, **settings):
    return prove.check_case(kernel, cases(kernel)[0], Settings(deadline=Deadline.after(120), **settings))


def bug(name, entry):
    folder = TESTDATA / "cuda_bugs" / name
    case = json.loads((folder / "case.json").read_text())
    args = [
        f"{arg['name']}: {arg['dtype']} = {arg['value']}"
        if arg["role"] == "scalar"
        else f"{arg['name']}: {arg['role']} {arg['dtype']}{arg['shape']}"
        for arg in case["args"]
    ]
    reference = None if entry == "reference" else bug(name, "reference")
    launch = {key: case["launch"][entry][key] for key in ("grid", "block")}
    return kernvet.cuda_kernel(src=folder / "kernels.cu", entry=entry, args=args, reference=reference, **launch)


def rare(entry, args=FLOATS, **attributes):
    return kernvet.cuda_kernel(src=TESTDATA / "prove/rare.cu", entry=entry, args=args, grid=1, block=32, **attributes)


@pytest.fixture
def solver_alone(monkeypatch):
    """No generated input is run."""
    monkeypatch.setattr(Runs, "start", lambda self: False)
    monkeypatch.setattr(Runs, "search", lambda self: self.failed)


@pytest.mark.parametrize("name", BUGS)
def test_buggy_fails_at_its_line(name):
    (kind, line), result = BUGS[name], check(bug(name, "buggy"))
    assert (result.verdict, result.findings[0].kind) == ("failed", kind)
    assert line in [site.line for site in result.findings[0].sites]


@pytest.mark.parametrize("name", BUGS)
def test_fixed_is_proved(name):
    result = check(bug(name, "fixed"))
    assert (result.verdict, result.reason) == ("proved", "")


def test_the_solver_finds_a_boundary_and_it_replays(solver_alone, tmp_path):
    (finding,) = check(bug("threshold_boundary", "buggy"), out=tmp_path).findings
    assert any(line.startswith("the kernel computes (abs(x[") for line in finding.details)
    assert reproducer.replay(Path(finding.reproducer), Settings())[1].findings[0].kind == "wrong_value"


def test_the_proof_alone_does_not_accept_a_misplaced_epsilon(solver_alone):
    kernel = bug("eps_misplaced", "buggy")
    try:
        verdict = prove.check_case(kernel, cases(kernel)[0], Settings(deadline=Deadline.after(4))).verdict
    except Undecided:
        verdict = "unknown"
    assert verdict in ("failed", "unknown")


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        ("wrong_at_one_value", "wrong_value"),
        ("rare_stray_store", "out_of_bounds_write"),
        ("rare_missing_store", "unwritten_output"),
    ],
)
def test_a_fault_at_one_value(entry, kind, solver_alone):
    assert [finding.kind for finding in check(rare(entry, reference=rare("twice"))).findings] == [kind]


@pytest.mark.parametrize("entry", ["rare_stray_store", "rare_missing_store"])
def test_assume_decides_whether_a_kernel_is_safe(entry, solver_alone):
    assert check(rare(entry)).verdict == "failed"
    result = check(rare(entry, assume=["x < 1000"]))
    assert result.verdict == "safe"
    assert "assumed: x < 1000" in result.proof.assumptions


def test_a_fault_at_one_integer(solver_alone):
    kernel = rare("wrong_at_one_integer", ("y: out s32[32]", "x: in s32[32]"), reference=lambda x: 2 * x)
    assert [finding.kind for finding in check(kernel).findings] == ["wrong_value"]


@pytest.mark.parametrize("entry", ["impossible_stray_store", "stores_on_both_branches"])
def test_branches_on_data(entry):
    assert check(rare(entry, reference=rare("twice"))).verdict == "proved"


def test_lanes_may_store_one_sum():
    kernel = rare("every_lane_stores_the_sum", ("y: out f32[1]", "x: in f32[32]"), reference=lambda x: x.sum()[None])
    assert check(kernel).verdict == "proved"


def test_a_softmax_that_overflows_fails_though_it_is_right_on_reals():
    def reference(x):
        import jax

        return jax.nn.softmax(x)

    assert check(rare("softmax_with_no_maximum", reference=reference)).findings[0].kind == "special_value"


def test_inputs_are_held_fixed_and_the_report_says_so():
    kernel = rare("wrong_at_one_value", reference=rare("twice"), inputs=lambda rng: {"x": rng.random(32, "f4")})
    result = check(kernel)
    assert result.verdict == "proved"
    assert "held fixed at the values that `inputs` gives: x" in result.proof.assumptions


def test_an_excused_finding_is_still_reported():
    assert check(bug("dropped_vector_tail", "buggy"), excused=lambda finding: True).findings[0].kind == "wrong_value"


def test_a_huge_buffer_of_which_little_is_read():
    assert check(bug("int32_offset_overflow", "fixed")).verdict == "proved"
    assert check(bug("int32_offset_overflow", "buggy")).findings[0].kind == "out_of_bounds_read"


@pytest.mark.parametrize("name", ["constant_reassociation", "mask_times_nan", "gpu_alpha_bias", *CURED])
def test_a_module_is_proved_against_its_optimised_form(name):
    assert check(kernvet.hlo_module(src=TESTDATA / f"hlo_bugs/{name}.hlo")).verdict == "proved"


def test_a_lost_residual(tmp_path):
    def module(name, rounded):
        body = f"x = f32[4] parameter(0)\n{rounded}\nROOT r = f32[4] subtract(x, q)"
        (tmp_path / name).write_text(f"HloModule m\nENTRY main {{\n{body}\n}}\n")
        return tmp_path / name

    reference = kernvet.hlo_module(src=module("a.hlo", "h = bf16[4] convert(x)\nq = f32[4] convert(h)"))
    kernel = kernvet.hlo_module(src=module("b.hlo", "q = f32[4] copy(x)"), reference=reference)
    assert [finding.kind for finding in check(kernel).findings] == ["lost_rounding"]
