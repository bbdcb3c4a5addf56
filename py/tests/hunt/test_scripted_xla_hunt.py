import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from kernvet.hunt.focus import Focus
from kernvet.hunt.xla import proposals, verifier
from support.hunting import TESTDATA, changes, report_of, require_sandbox
from support.scripted import Scripted, replacing

pytest.importorskip("openai")

FAULTY = (TESTDATA / "hlo_bugs" / "inplace_shifted_dus.hlo").read_text()
RIGHT = TESTDATA / "api" / "negate.hlo"
MALFORMED = "HloModule m\nENTRY main { ROOT y = f32[2] negate(nothing) }"


@pytest.fixture(scope="module")
def hunted(tmp_path_factory):
    require_sandbox()
    out, tree = tmp_path_factory.mktemp("hunt"), tmp_path_factory.mktemp("tree")
    shutil.copyfile(TESTDATA / "hunt" / "passes.py", tree / "passes.py")
    (tree / "passes_test.py").write_text("assert True\n")
    python = shlex.quote(sys.executable)
    commands = [
        "--build",
        f"{python} passes.py > flags",
        "--test",
        f"XLA_FLAGS=$(cat flags) {python} $KERNVET_FINDING/reproduce.py",
    ]
    proposer = ["\n".join(f"```hlo\n{module}\n```" for module in (RIGHT.read_text(), MALFORMED, FAULTY))]
    fixer = [
        replacing("assert True", "pass", "passes_test.py"),
        replacing("DISABLED = []", "DISABLED = PASSES", "passes.py"),
    ]
    with Scripted(proposer=proposer, fixer=fixer) as server:
        flags = [*server.flags(), "--tries", 2, "--tree", tree, *commands, "--focus", tree / "passes.py"]
        report = report_of("hunt", RIGHT, *flags, "--seconds", 1200, "--out", out)
    assert (tree / "passes.py").read_text() == (TESTDATA / "hunt" / "passes.py").read_text()
    return report


def test_a_models_module_is_confirmed_and_the_rest_dismissed(hunted):
    (lead,) = hunted["findings"]
    assert (lead["kind"], lead["source"]) == ("wrong_value", "model")
    assert lead["workaround"].startswith("--xla_disable_hlo_passes=")
    assert any("second reference" in line for line in lead["evidence"])
    draft = Path(lead["bug_report"]).read_text()
    assert lead["workaround"] in draft and lead["isolation"]["small_module"].strip() in draft
    reasons = [each["reason"] for each in hunted["dismissed"]]
    assert reasons[0] == "XLA is right on it" and "nothing" in reasons[1]


def test_a_patch_to_the_tree_is_built_tested_and_reviewed(hunted):
    (lead,) = hunted["findings"]
    assert ["touches passes_test.py" in each["rejection"] for each in lead["rejected"]] == [True]
    assert changes(lead["patch"]) == ["-DISABLED = []", "+DISABLED = PASSES"]
    assert "survives 3 new tests" in lead["patch"]["evidence"][-1]


def test_a_finding_that_the_second_reference_disputes_is_dismissed(hunted, tmp_path):
    shutil.copytree(hunted["findings"][0]["finding"]["reproducer"], tmp_path, dirs_exist_ok=True)
    stored = dict(np.load(tmp_path / "small.npz"))
    np.savez(tmp_path / "small.npz", **stored | {"expected": stored["expected"] + 100})
    assert "StableHLO's interpreter does not give" in verifier.examine(str(tmp_path), False, 600)["objection"]


def test_a_module_in_json_is_put_together():
    called = "sum { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }"
    entry = ["x = f32[8] parameter(0)", "z = f32[] constant(0)", "y = f32[] reduce(x, z), dimensions={0}, to_apply=sum"]
    (text,) = proposals.in_reply(json.dumps({"modules": [{"entry": entry, "computations": [called]}]}))
    assert proposals.parsed(text).entry.root.opcode == "reduce"
    assert proposals.parsed(*proposals.in_reply(proposals.FORM.instructions)).entry.root.opcode == "negate"


def test_a_diff_aims_at_the_ops_in_its_changed_lines(tmp_path):
    diff = "--- a/x.cc\n+++ b/x.cc\n@@ -1 +1 @@ HandleDynamicSlice(\n kReduce;\n-padding = 1;\n+op == HloOpcode::kPad\n"
    (tmp_path / "change").write_text(diff)
    focus = Focus.of([str(tmp_path / "change")])
    assert focus.among(["slice", "dynamic-slice", "pad", "reduce", "add"]) == ["dynamic-slice", "pad"]
    assert focus.files == ("x.cc",)
