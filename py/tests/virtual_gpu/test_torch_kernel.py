"""`torch_kernel`: launchers, their kernels and their gradients, against references in PyTorch."""

from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet.api import driver
from kernvet.spec.settings import Settings
from support import cases
from support.virtual import python

torch = pytest.importorskip("torch")

SOURCE = Path(__file__).parents[3] / "testdata/pytorch/launchers.py"
TWICE = kernvet.torch_kernel(SOURCE, "twice")

pytestmark = pytest.mark.usefixtures("one_worker")


def declared(entry, **more):
    return kernvet.torch_kernel(SOURCE, entry, ["x: in f32[40]", "y: out f32[40]"], reference=TWICE, **more)


@pytest.mark.parametrize(
    ("name", "sizes", "kind", "words"),
    [
        ("autotune_no_restore", {"n": (100,)}, "repeated_update", "restore_value"),
        ("view_taken_as_dense", {"rows": (3,), "cols": (40,)}, "uninitialized_read", "op.py:9"),
        ("wrong_gradient", {"n": (7,)}, "wrong_value", "x.grad"),
    ],
)
def test_the_case_holds(name, sizes, kind, words):
    cases.assert_holds(cases.load(f"launchers/{name}", sizes), kind, words)


@pytest.mark.parametrize("entry", ["right", "in_halves", "skipping_a_zero"])
def test_a_right_launcher_is_proved(entry):
    assert kernvet.equiv(declared(entry)).verdict == "proved"


@pytest.mark.parametrize(
    ("entry", "kind", "words"),
    [
        ("short_grid", "unwritten_output", "reaches y"),
        ("short_grid_over_zeros", "wrong_value", "y[32]"),
        ("in_place", "input_modified", "changes x"),
        ("wrong_type", "wrong_value", "y is f64[40], and f32[40] is expected"),
        ("wrong_at_one_value", "wrong_value", "1234.5"),
        ("skipping_zeros", "wrong_value", "expected"),
        ("remembering", "wrong_value", "expected"),
        ("wrong_for_one_config", "wrong_value", "config=2"),
    ],
)
def test_a_wrong_launcher_is_refuted(entry, kind, words):
    report = kernvet.equiv(declared(entry))
    assert (report.verdict, report.findings[0].kind) == ("failed", kind) and words in str(report), report


def test_a_finding_replays(tmp_path):
    (finding,) = kernvet.fuzz(declared("short_grid_over_zeros"), out=tmp_path).findings
    assert driver.replay(Path(finding.reproducer), Settings()).findings[0].kind == "wrong_value"


def test_a_number_that_the_host_reads_is_never_proved_away():
    report = kernvet.equiv(declared("wrong_when_the_host_sees_one_value"))
    assert report.verdict == "unknown" and "the host reads" in report.reason


@pytest.mark.parametrize("entry", ["noisy", "random_on_the_host"])
def test_a_random_function_is_not_proved(entry):
    assert "is random" in kernvet.equiv(declared(entry)).reason


def test_a_branch_that_only_rare_data_can_run_is_not_proved_away():
    assert kernvet.equiv(declared("wrong_for_rare_rows"), seconds=30).verdict == "failed"


def test_an_index_that_rare_data_put_out_of_range_is_found():
    with pytest.raises(kernvet.InputError, match="index 1000 is out of bounds"):
        kernvet.equiv(declared("indexing_too_far"), seconds=30)


def test_the_gaps_of_a_view_must_not_be_written():
    kernel = kernvet.torch_kernel(SOURCE, "filling_gaps", ["x: inout f32[2, 3] strides(4, 1)"])
    assert "gaps of the view x" in kernvet.fuzz(kernel).findings[0].message


@pytest.mark.parametrize(("entry", "verdict"), [("add_and_double", "proved"), ("add_and_forget", "failed")])
def test_an_inout_may_be_returned_after_an_output(entry, verdict):
    args, reference = (
        ["x: in f32[4]", "total: inout f32[4]", "y: out f32[4]"],
        kernvet.torch_kernel(SOURCE, "add_and_double"),
    )
    assert kernvet.equiv(kernvet.torch_kernel(SOURCE, entry, args, reference=reference)).verdict == verdict


@pytest.mark.parametrize(
    ("entry", "failing"),
    [
        ("with_a_dense_backward", "layout=upstream_broadcast dim0=3"),
        ("wrong_in_inference", "layout=given dim0=3 grad=0"),
    ],
)
def test_gradients_are_also_broadcast_and_left_out(entry, failing):
    report = kernvet.equiv(kernvet.torch_kernel(SOURCE, entry, example=(torch.ones(3),), grad=["x"], reference=TWICE))
    assert [case.name for case in report.cases if case.verdict != "proved"] == [failing]


def test_a_script_with_its_own_kernel_and_none_of_triton_first(tmp_path):
    script = f"""{SOURCE.read_text()}
import kernvet
for function in (lambda x: x + x, right):
    kernel = kernvet.torch_kernel(function, args=["x: in f32[4]", "y: out f32[4]"], reference=twice)
    print(kernvet.equiv(kernel).verdict)
"""
    (tmp_path / "script.py").write_text(script)
    done = python(tmp_path, "script.py")
    assert done.stdout.split() == ["proved"] * 2, done.stderr


def test_it_says_when_no_kernel_ran():
    assert "no kernel was launched" in str(kernvet.equiv(declared("without_a_kernel")))


@pytest.mark.parametrize(
    ("entry", "verdicts"),
    [
        (
            "assuming_dense",
            {
                "given": "proved",
                "x_transposed": "failed",
                "x_sliced": "failed",
                "x_broadcast": "failed",
                "x_unaligned": "proved",
            },
        ),
        ("refusing_views", {"given": "proved", "x_unaligned": "proved"}),
    ],
)
def test_an_example_is_also_tried_as_callers_may_lay_it_out(entry, verdicts):
    report = kernvet.equiv(kernvet.torch_kernel(SOURCE, entry, example=(torch.ones(2, 3),), reference=lambda x: 2 * x))
    found = {case.name.split()[0].removeprefix("layout="): case.verdict for case in report.cases}
    assert found == {**verdicts, "resized": "proved"}


def test_an_example_is_also_tried_at_the_other_sizes_that_the_function_takes():
    kernel = kernvet.torch_kernel(SOURCE, "in_whole_blocks", example=(torch.ones(2, 32),), reference=TWICE)
    found = {case.name.removeprefix("layout=resized "): case.verdict for case in kernvet.equiv(kernel).cases}
    assert {name: verdict for name, verdict in found.items() if "layout" not in name} == {
        "dim0=1 dim1=32": "proved",
        "dim0=3 dim1=32": "proved",
        "dim0=2 dim1=1": "proved",
        "dim0=2 dim1=33": "failed",
    }


def test_an_empty_tensor_needs_no_kernel():
    report = kernvet.fuzz(kernvet.torch_kernel(SOURCE, "right", example=(torch.ones(3),), reference=TWICE))
    assert "layout=resized dim0=0" in [case.name for case in report.cases]
    assert report.ok and "no kernel" not in str(report)


def test_an_empty_batch_is_tried():
    kernel = kernvet.torch_kernel(
        lambda x: x + 0 if len(x) else x.new_ones(1, 3), example=(torch.ones(2, 3),), reference=lambda x: x + 0
    )
    assert [case.name for case in kernvet.fuzz(kernel).cases if case.verdict == "failed"] == [
        "layout=resized dim0=0 dim1=3"
    ]


@pytest.mark.parametrize(
    ("reference", "args"),
    [
        (lambda x: x.sum(1), ("x: in f32[dim0, dim1]", "out: out f32[dim0]")),
        (lambda x: x * torch.ones(3), ("x: in f32[dim0, 3]", "out: out f32[dim0, 3]")),
        (lambda x: x.flatten(), ("x: in f32[2, 3]", "out: out f32[6]")),
        (lambda x: x.mul_(2), ("x: inout f32[dim0, dim1]",)),
    ],
)
def test_a_length_changes_only_if_the_reference_follows_it(reference, args):
    assert kernvet.torch_kernel(reference, example=(torch.ones(2, 3),), reference=reference).args == args


def test_an_examples_integers_and_scalars_are_kept():
    example = torch.ones(5), torch.tensor([4, 0]), 0.5
    kernel = kernvet.torch_kernel(lambda x, at, k: k * x[at], example=example, reference=lambda x, at, k: x[[4, 0]] / 2)
    assert kernel.args == ("x: in f32[5]", "at: in s64[2]", "k: f64 = 0.5", "out: out f32[2]")
    assert kernvet.equiv(kernel).verdict == "proved"


def test_a_reference_in_pytorch_serves_a_kernel_of_triton():
    args = ["y: out f32[40]", "x: in f32[40]", "n: s32 = 40", "factor: f32 = k"]
    kernel = kernvet.triton_kernel(
        SOURCE, "scale", args, grid=2, constants={"BLOCK": 32}, sizes={"k": [2, 3]}, reference=TWICE
    )
    assert [case.verdict for case in kernvet.equiv(kernel).cases] == ["proved", "failed"]


def test_run_takes_and_gives_tensors():
    x = torch.arange(40.0).bfloat16()
    kernel = kernvet.torch_kernel(SOURCE, "right", ["x: in bf16[n]", "y: out bf16[n]"], sizes={"n": 8})
    assert kernvet.run(kernel, {"x": x})["y"].equal(2 * x)
    assert isinstance(kernvet.run(declared("right"), {"x": np.ones(40, np.float32)})["y"], np.ndarray)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda: declared("right", grad=["z"]), "`z` is not an `in` argument"),
        (lambda: kernvet.torch_kernel(SOURCE, "right", ["x: in f32[4]", "k: s32 = 1", "y: out f32[4]"]), "TypeError"),
    ],
)
def test_mistakes_are_named(kernel, words):
    with pytest.raises(kernvet.InputError, match=words):
        kernvet.fuzz(kernel())


def test_a_chain_of_rounded_products_is_no_narrow_accumulator():
    def chain(x, w):
        for _ in range(8):
            x = x @ w
        return x

    args, assume = ["x: in bf16[8, 4]", "w: in bf16[4, 4]", "y: out bf16[8, 4]"], ["abs(w) <= 1", "abs(x) <= 8"]
    kernel = kernvet.torch_kernel(chain, args=args, assume=assume)
    assert not kernvet.fuzz(kernel, lambda x, w: chain(x.float(), w.float()).bfloat16()).findings


def test_a_loss_that_cancels_to_zero_may_keep_a_rounding_error():
    def divergence(x, exp):
        logs = x.log_softmax(0)
        return (exp(logs) * (logs - exp(logs).log())).sum()

    args = ["x: in f32[11]", "y: out f32[]"]
    kernel = kernvet.torch_kernel(
        lambda x: divergence(x, lambda t: (t * 1.442695).exp2()), args=args, assume=["abs(x) < 8"]
    )
    assert not kernvet.fuzz(kernel, lambda x: divergence(x, torch.exp)).findings


def test_a_reference_that_autograd_cannot_follow_is_no_finding():
    kernel = kernvet.torch_kernel(SOURCE, "twice", ["x: in f32[4]", "y: out f32[4]"], grad=["x"])
    report = kernvet.fuzz(kernel, kernvet.torch_kernel(SOURCE, "right"))
    assert report.verdict == "unknown" and "no gradient for `x`" in report.reason


@pytest.mark.parametrize(("dtype", "verdict"), [("bf16", "passed"), ("f32", "failed")])
def test_a_gradient_need_be_no_more_precise_than_its_upstream(dtype, verdict):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, gate):
            context.x = x
            return (x * gate).to(x.dtype)

        @staticmethod
        def backward(context, upstream):
            return None, (upstream * context.x).bfloat16().float()

    args = [f"x: in {dtype}[16]", "gate: in f32[16]", f"y: out {dtype}[16]"]
    kernel = kernvet.torch_kernel(lambda x, gate: Scale.apply(x, gate), args=args, grad=["gate"])
    assert kernvet.fuzz(kernel, lambda x, gate: (x * gate).to(x.dtype)).verdict == verdict


def test_an_operator_that_autograd_calls_is_placed_at_the_function():
    kernel = kernvet.torch_kernel(lambda x: x * x, args=["x: in f32[4]", "y: out f32[4]"], grad=["x"])
    report = kernvet.equiv(kernel, lambda x: x * x.detach())
    (site,) = report.findings[0].sites
    assert "x.grad" in report.findings[0].message and "lambda x: x * x," in site.text


@pytest.mark.parametrize(
    ("function", "reference", "example"),
    [
        (lambda x: x.reshape(-1) * 2, lambda x: x.view(-1) * 2, torch.ones(3, 5)),
        (lambda x: (x - x.mean(1, True)).square().sum(1) / (x.shape[1] - 1), lambda x: x.var(1), torch.ones(3, 5)),
        (lambda x: x + x, lambda x: x * 2, torch.ones(5).expand(3, 5)),
    ],
)
def test_a_variation_that_the_reference_cannot_judge_is_left_out(function, reference, example):
    report = kernvet.equiv(kernvet.torch_kernel(function, example=(example,), reference=reference))
    assert report.verdict == "proved" and "layout=x_transposed" in " ".join(each.name for each in report.cases)


def test_an_assertion_on_the_device_is_listed():
    def guarded(x):
        torch._assert_async((x * x != 7.3).all())
        return x + x

    report = kernvet.equiv(kernvet.torch_kernel(guarded, args=["x: in f32[4]", "y: out f32[4]"], reference=TWICE))
    assert "may refuse inputs" in str(report)
