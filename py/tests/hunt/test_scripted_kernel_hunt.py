import json
import subprocess
import sys
import threading

import pytest

from support.hunting import TESTDATA, changes, command, report_of, require_sandbox
from support.processes import python_environment
from support.scripted import Scripted, completion, replacing

pytest.importorskip("openai")

# It drops the last column when there is an odd number of them, which no declared size has.
MEAN = [
    *(
        TESTDATA / "hunt" / "mean.cu",
        "--entry",
        "mean",
        "--reference-entry",
        "reference",
        "--grid",
        "1",
        "--block",
        "2",
    ),
    *("--arg", "y: out f32[2]", "--arg", "x: in f32[2, cols]", "--arg", "cols: s32 = cols"),
    *("--size", "cols=2,4", "--assume", "cols < 100"),
]
STORE = "  y[threadIdx.x] = quotient(sum, cols);"
LOOP = "  for (int pair = 0; pair != cols >> 1; ++pair) sum += row[2 * pair] + row[2 * pair + 1];"
EDIT = {"file": "mean.cu", "old": STORE, "new": f"  if (cols % 2) sum += row[cols - 1];\n{STORE}"}
GOOD = json.dumps({"summary": "Add the last column.", "edits": [EDIT]})
PATCHES = {
    "holds no patch": "I would look at the loop.",
    "cut off": completion(GOOD[:60], ending="length"),
    "too large": replacing(STORE, "  sum += 0.f;\n" * 30 + f"  if (cols % 2) sum += row[cols - 1];\n{STORE}"),
    "touches the reference": replacing(
        "static __device__ float quotient(float a, int b) { return a / b; }",
        "static __device__ float quotient(float a, int b) { return 0; }",
    ),
    "touches BUILD.bazel": replacing("cols", "rows", "BUILD.bazel"),
    "its test fails: ": replacing(LOOP, "  no such code;"),
    "the mechanical reviewer broke it": replacing(STORE, f"  if (cols == 7) sum += row[6];\n{STORE}"),
    "the reviewing model broke it with cols=41": replacing(
        STORE, f"  if (cols % 2 && cols < 40) sum += row[cols - 1];\n{STORE}"
    ),
}


def proposing(*tests):
    return f"Try these.\n```json\n{json.dumps(tests)}\n```"


@pytest.fixture(scope="module")
def hunted(tmp_path_factory):
    """One hunt, which is killed while it waits for the last review, and then resumed."""
    require_sandbox()
    out, waiting, killed = tmp_path_factory.mktemp("hunt"), threading.Event(), threading.Event()
    proposer = [
        proposing({"sizes": {"cols": 8}, "inputs": {"x": [1, -1]}}, {"sizes": {"cols": 101}}, {"sizes": {"rows": 1}}),
        "[{not json",
        proposing({"sizes": {"cols": 7}, "inputs": {"x": [3]}}),
        json.dumps({"tests": [{"why": "odd", "sizes": {"cols": 9}, "inputs": {"x": []}}]}),
    ]
    attack = proposing({"sizes": {"cols": 41}})
    reviewer = [attack, lambda: (waiting.set(), killed.wait(), None)[-1], attack]
    with Scripted(proposer=proposer, fixer=[*PATCHES.values(), GOOD], reviewer=reviewer) as server:
        words = [str(word) for word in ("hunt", *MEAN, *server.flags(), "--tries", 9, "--out", out, "--focus", "tails")]
        with subprocess.Popen([sys.executable, "-m", "kernvet", *words], env=python_environment()) as first:
            while not waiting.wait(0.1):
                assert first.poll() is None
            assert command(*words)[0] == 2, "the folder is in use"
            first.kill()
        killed.set()
        at_the_kill = json.loads((out / "report.json").read_text())
        yield report_of(*words), at_the_kill, server, command(*words)[1]


def test_false_findings_are_dismissed_and_the_true_one_confirmed(hunted):
    report, _, server, _ = hunted
    (lead,) = report["findings"]
    assert (lead["kind"], lead["source"], lead["finding"]["case"]) == ("wrong_value", "model", "cols=7")
    reasons = [each["reason"] for each in report["dismissed"]]
    for reason, words in zip(reasons, ("is right on it", "assume", "no size `rows`", "no test as JSON"), strict=False):
        assert words in reason
    model = next(source for source in report["sources"] if source["name"] == "model")
    assert (model["tries"], model["confirmed"], model["dismissed"], model["wasted"]) == (9, 1, 3, 6)
    assert model["duplicates"] == lead["duplicates"] == 1
    prompts = server.prompts("proposer")
    assert "Aim at: tails" in prompts[0] and "is right on it" in prompts[1] and "wrong_value y" in prompts[3]


def test_bad_patches_are_rejected_and_the_good_one_proved(hunted):
    report, _, server, text = hunted
    (lead,) = report["findings"]
    rejections = [each["rejection"] for each in lead["rejected"] if each["author"] == "model"]
    for words, rejection in zip(PATCHES, rejections, strict=True):
        assert words in rejection
    assert "cols=41" in server.prompts("fixer")[-1]
    assert (changes(lead["patch"]), lead["patch"]["verdict"]) == (["+if (cols % 2) sum += row[cols - 1];"], "proved")
    assert lead["patch"]["summary"] == "Add the last column."
    assert "1 new test from the reviewing model: cols=41" in text


def test_a_kill_loses_nothing(hunted):
    report, at_the_kill, server, _ = hunted
    assert at_the_kill["findings"][0]["rejected"] == report["findings"][0]["rejected"]
    assert at_the_kill["dismissed"] == report["dismissed"][: len(at_the_kill["dismissed"])]
    # Only the request that the kill cut off was made twice.
    assert {role: len(each) for role, each in server.requests.items()} == {"proposer": 9, "fixer": 9, "reviewer": 3}
    assert report["tokens"] == 100 * (9 + 9 + 2)
