import pytest

import kernvet
from kernvet.hunt import patches
from kernvet.hunt.kernels import replies
from kernvet.hunt.kernels.workspace import Workspace
from kernvet.hunt.models import Wasted
from kernvet.hunt.patches import Change, Rejected

SOURCE = """#define SCALE 2
struct Pair { __device__ float sum() { return 1; } };
__device__ float shared_helper(float v) { return SCALE * v; }
__device__ float own_helper(float v) { return v + v; }
__global__ void reference(float *y) { y[0] = shared_helper(Pair().sum()); }
__global__ void kernel(float *y) { y[0] = own_helper(shared_helper(1)); }
"""


@pytest.mark.parametrize(
    ("old", "new", "is_allowed"),
    [
        ("v + v", "v", True),
        ("own_helper(shared_helper(1))", "2", True),
        ("__global__ void reference", "// a remark\n__global__ void reference", True),
        ("SCALE * v", "v", False),
        ("SCALE 2", "SCALE 4", False),
        ("return 1", "return 2", False),
        ("__device__ float own", "#define Pair Other\n__device__ float own", False),
        ("__device__ float own", '#include "other.h"\n__device__ float own', False),
        ("__device__ float own", "__device__ float shared_helper(int v);\n__device__ float own", False),
    ],
)
def test_a_patch_may_change_nothing_that_the_reference_uses(old, new, is_allowed, tmp_path):
    (tmp_path / "k.cu").write_text(SOURCE)
    common = {"src": tmp_path / "k.cu", "args": ["y: out f32[1]"], "grid": 1, "block": 1}
    kernel = kernvet.cuda_kernel(entry="kernel", reference=kernvet.cuda_kernel(entry="reference", **common), **common)
    workspace, change = Workspace(kernel, tmp_path / "work"), Change("", {"k.cu": SOURCE.replace(old, new)})
    if is_allowed:
        workspace.check_scope(change)
    else:
        with pytest.raises(Rejected, match="touches the reference"):
            workspace.check_scope(change)


def test_a_patch_in_python_keeps_to_arithmetic(tmp_path):
    (tmp_path / "f.py").write_text("def f(x):\n    return x\n")
    workspace = Workspace(kernvet.jax_kernel(tmp_path / "f.py", "f", ["x: in f32[1]"]), tmp_path / "work")
    workspace.check_scope(Change("", {"f.py": "def f(x):\n    return x + 1\n"}))
    with pytest.raises(Rejected, match="import kernvet"):
        workspace.check_scope(Change("", {"f.py": "def f(x):\n    import kernvet\n    return x\n"}))


def test_a_unified_diff_applies_nearest_to_the_fault():
    before, after = "a\n  b\nc\n" * 2, "a\n  b\nc\na\n  B\nc\n"
    reply = "```diff\n--- a/f.c\n+++ b/f.c\n@@ -1,3 +1,3 @@\n a\n-b\n+  B\n c\n```"
    assert patches.applied(reply, patches.edits_in(reply, ""), {"f.c": before}.get, {"f.c": 5}).files == {"f.c": after}


def test_joining_lines_does_not_get_a_patch_under_the_limit():
    with pytest.raises(Rejected, match="too large"):
        patches.check_size(patches.unified_diff("f.c", "", "x += 1; " * 400 + "\n"), 20)


@pytest.mark.parametrize(
    "reply", ["", "{}", '[{"sizes": 3}]', '{"sizes": {"n": 1', '{"sizes": {"\\ud800": 1}}', '{"a":' * 5000]
)
def test_a_malformed_proposal_is_wasted(reply):
    with pytest.raises(Wasted):
        replies.tests_in(reply)


def test_a_proposal_is_found_among_prose_and_code():
    assert str(*replies.tests_in('In `for (;;) { x; }` try {"sizes": {"n": 3}, "inputs": {"x": 1}}.')) == "n=3 x=[1]"
