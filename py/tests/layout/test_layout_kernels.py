"""The whole check, with the real tools."""

import shutil
from pathlib import Path

import pytest

from kernvet import layout
from kernvet.frontends import artifacts
from kernvet.layout import kernel as kernel_check
from kernvet.layout import propeller
from kernvet.spec.declare import cc_kernel
from kernvet.spec.settings import Settings
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError

DATA = Path(__file__).parents[3] / "testdata" / "layout"
MISJUDGED = {"entry": "misjudged", "args": ["y: out s32[n]", "x: in u8[n]", "count: s32 = n"], "sizes": {"n": [500]}}
STRAIGHT = {"entry": "straight", "args": ["y: out s32[1]", "x: in s32[2]"]}


def check(src, out=None, seconds=120, **attributes):
    kernel = cc_kernel(src=DATA / src, **attributes)
    return layout.check_case(kernel, cases(kernel)[0], Settings(out=out, deadline=Deadline.after(seconds)))


def test_a_wrong_hint_is_corrected(tmp_path):
    folder = tmp_path / "côté one"
    folder.mkdir()
    result = check(shutil.copy(DATA / "misjudged.c", folder), out=folder, **MISJUDGED)
    assert result.verdict == "passed"
    measured = result.layout
    assert measured.after.taken_branches < 0.7 * measured.before.taken_branches
    assert measured.hot_blocks < measured.blocks
    assert measured.timing.gain_low <= measured.timing.gain <= measured.timing.gain_high
    order = propeller.read(*map(Path, measured.files))
    assert [piece.function for piece in order.pieces] == ["misjudged", "rare"]
    assert order.cold == ("misjudged",)


def test_every_form_of_argument_reaches_a_template_that_throws():
    args = [
        "small: {scale: f32 = 0.5, bias: s32 = -3, shift: f64 = 2.25}",
        "large: {count: s64 = n, view: in s32[n] strides(3) offset(1), total: out s32[1] = 5}",
        "y: out s32[n] aliases x",
        "x: in s32[n]",
        "t: scratch s32[n]",
        "none: null",
        "k: s8 = -2",
        "f: f32",
    ]
    assume = ["1 <= f <= 2", "10 <= large.view <= 20", "0 <= x <= 9"]
    result = check("every_argument.cc", entry="ops::every_argument<n>", args=args, assume=assume, sizes={"n": [4]})
    assert list(result.findings) == []
    assert result.layout.timing.pairs


def test_with_nothing_to_reorder_the_baseline_is_recorded_and_no_gain_is_met():
    result = check("straight.c", min_gain=0.01, **STRAIGHT)
    assert result.layout.summary[0].startswith("nothing to reorder")
    assert result.layout.before.instructions and not result.layout.HasField("after")
    assert [finding.kind for finding in result.findings] == ["insufficient_gain"]


def test_precompiling_leaves_nothing_to_compile(tmp_path):
    kernel = cc_kernel(src=DATA / "straight.c", **STRAIGHT)
    artifacts.use(tmp_path, writable=True)
    try:
        layout.precompile(kernel, cases(kernel)[0])
        stored = sorted(tmp_path.iterdir())
        artifacts.use(tmp_path, writable=True)
        assert check("straight.c", **STRAIGHT).verdict == "passed"
    finally:
        artifacts.use(None)
    assert sorted(tmp_path.iterdir()) == stored
    assert not any(str(DATA).encode() in path.read_bytes() for path in stored)


def test_a_crash_is_a_finding_with_its_line_and_a_reproducer(tmp_path):
    [finding] = check("faulty.c", out=tmp_path, entry="crashes", args=["y: out s32[1]"]).findings
    assert (finding.kind, finding.sites[0].line) == ("crash", 4)
    assert finding.reproducer


@pytest.mark.parametrize(("entry", "kind"), [("exits", "crash"), ("hangs", "timeout")])
def test_a_kernel_that_does_not_return_is_a_finding(entry, kind, monkeypatch):
    monkeypatch.setattr(kernel_check, "_PATIENCE_SECONDS", 0.5)
    assert [finding.kind for finding in check("faulty.c", entry=entry, args=["y: out s32[1]"]).findings] == [kind]


def test_a_changed_output_is_named():
    [finding] = check("faulty.c", entry="sees_layout", args=["y: out s32[1]"]).findings
    assert (finding.kind, finding.buffer, list(finding.index)) == ("wrong_value", "y", [0])


def test_a_missing_tool_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNVET_LLVM", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="micromamba create"):
        check("straight.c", **STRAIGHT)
