import shlex
import shutil
import subprocess

import pytest

import kernvet
from kernvet.hunt.kernels.workspace import spec_json
from support.hunting import TESTDATA, bug_flags, changes, command, report_of

FAULTS, REFERENCES = TESTDATA / "hunt" / "faults.cu", TESTDATA / "hunt" / "references.py"
VECTORS = ["--arg", "y: out f32[n]", "--arg", "x: in f32[n]", "--arg", "n: s32 = n"]
BY_32 = [*VECTORS, "--size", "n=32,45", "--grid", "cdiv(n, 32)", "--block", "32"]
ONE_BLOCK = ["--arg", "x: in f32[64]", "--grid", "1", "--block", "64"]


def only_patch(tmp_path, *flags):
    report = report_of("hunt", *flags, "--tries", 1, "--out", tmp_path)
    assert report["verdict"] == "failed"
    assert all("patch" in lead for lead in report["findings"]), [
        each["rejection"] for each in report["findings"][0]["rejected"]
    ]
    assert len({lead["patch"]["diff"] for lead in report["findings"]}) == 1
    assert report["findings"][0]["patch"]["verdict"] == "proved"
    return changes(report["findings"][0]["patch"])


@pytest.mark.parametrize(
    ("name", "last_line"),
    [
        ("missing_barrier", "+__syncthreads();"),
        ("unmasked_tail_store", "+if (first + j < n) y[first + j] = r * r;"),
        ("int32_offset_overflow", "+const float *row = x + (long long)r * stride;"),
        ("uninit_accumulator", "+__syncthreads();"),
    ],
)
def test_a_known_bug_gets_a_proved_patch(name, last_line, tmp_path):
    assert only_patch(tmp_path, *bug_flags(name))[-1] == last_line


@pytest.mark.parametrize(
    ("entry", "reference", "flags", "added"),
    [
        ("add", "add", BY_32, ["+if (i >= count) return;"]),
        ("reverse", "reverse", [*VECTORS, "--size", "n=40", "--grid", "1", "--block", "64"], ["+__syncthreads();"]),
        ("total", "total", ["--arg", "y: out f32[1]", *ONE_BLOCK], ["+__syncthreads();"] * 2),
        (
            "scan",
            "scan",
            ["--arg", "y: out f32[64]", *ONE_BLOCK],
            ["+const auto fetched = t >= step ? sums[t - step] : 0.f;", "+__syncthreads();", "+sums[t] += fetched;"],
        ),
        (
            "one_too_many",
            "double",
            [*VECTORS, "--size", "n=5,40", "--grid", "1", "--block", "32"],
            ["+for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = 2 * x[i];"],
        ),
        (
            "transpose",
            "transpose",
            [
                *("--arg", "y: out f32[cols, rows]", "--arg", "x: in f32[rows, cols]"),
                *("--arg", "rows: s32 = rows", "--arg", "cols: s32 = cols", "--size", "rows=11", "--size", "cols=13"),
                *("--grid", "cdiv(cols, 8),cdiv(rows, 8)", "--block", "8,8"),
            ],
            [
                "+if (r < rows && c < cols) tile[threadIdx.y][threadIdx.x] = x[r * cols + c];",
                "+if (c < cols && r < rows) y[c * rows + r] = tile[threadIdx.y][threadIdx.x];",
            ],
        ),
    ],
)
def test_each_sort_of_repair(entry, reference, flags, added, tmp_path):
    patch = only_patch(tmp_path, FAULTS, REFERENCES, "--entry", entry, "--reference-entry", reference, *flags)
    assert [line for line in patch if line.startswith("+")] == added


def test_a_c_function_is_mended_too(tmp_path):
    flags = [TESTDATA / "hunt" / "faults.c", "--entry", "difference", "--reference-entry", "reference", *VECTORS]
    patch = only_patch(tmp_path, *flags, "--size", "n=3")
    assert patch[-1] == "+for (int i = 0; i < n; ++i) y[i] = x[i] - (i >= 1 ? x[i - 1] : 0);"


def test_ptx_gets_its_barrier(tmp_path):
    flags = ["--entry", "reverse", "--reference-entry", "reverse", "--arg", "y: out f32[64]", *ONE_BLOCK]
    assert only_patch(tmp_path, TESTDATA / "hunt" / "reverse.ptx", REFERENCES, *flags) == ["+bar.sync 0;"]


def test_each_faulty_step_of_a_sequence_is_mended(tmp_path):
    args = ["y: out f32[64]", "x: in f32[64]"]
    first = kernvet.ptx_kernel(TESTDATA / "hunt" / "reverse.ptx", "reverse", args, grid=[1], block=[64])
    second = kernvet.cuda_kernel(FAULTS, "one_too_many", [*args, "n: s32 = 64"], grid=[1], block=[32])
    sequence = kernvet.kernel_sequence([(first, {"y": "t"}), (second, {"x": "t"})], [*args, "t: scratch f32[64]"])
    (tmp_path / "sequence.json").write_text(spec_json(sequence))
    report = report_of("hunt", tmp_path / "sequence.json", "--tries", 1, "--out", tmp_path / "out")
    patch = report["findings"][0]["patch"]
    assert patch["verdict"] == "safe"
    assert "+  bar.sync 0;" in patch["diff"] and "+  for (int i = threadIdx.x; i < n;" in patch["diff"]


def test_a_triton_kernel_gets_both_of_its_masks(tmp_path):
    pytest.importorskip("triton")
    launch = ["--size", "n=45", "--grid", "cdiv(n, 32)", "--constant", "BLOCK=32", "--reference-entry", "double"]
    assert only_patch(tmp_path, TESTDATA / "hunt" / "unmasked.py", REFERENCES, *VECTORS, *launch)[-2:] == [
        "+values = tl.load(x + offsets, mask=offsets < n, other=0)",
        "+tl.store(y + offsets, 2 * values, mask=offsets < n)",
    ]


@pytest.mark.skipif(not shutil.which("patch"), reason="needs the program `patch`")
def test_nothing_is_applied_and_the_test_fails_until_it_is(tmp_path):
    original, *flags = bug_flags("unmasked_tail_store")
    source, text = tmp_path / "my kernels.cu", (b"// caf\xe9\n" + original.read_bytes()).replace(b"\n", b"\r\n")
    source.write_bytes(text)
    (lead,) = report_of("hunt", source, *flags, "--tries", 1, "--out", tmp_path / "out")["findings"]
    assert source.read_bytes() == text
    assert "n=992" in " ".join(lead["patch"]["evidence"])
    # `if (first >= n) return;` is proved at n=1000, and wrong wherever four does not divide n.
    assert "reviewer broke it with n=999: out_of_bounds_write" in lead["rejected"][0]["rejection"]
    assert command(*shlex.split(lead["test"])[1:])[0] == 1
    subprocess.run(shlex.split(lead["patch"]["apply"]), check=True)
    assert command(*shlex.split(lead["test"])[1:])[0] == 0
    assert command("hunt", source, *flags, "--out", tmp_path / "out")[0] == 2
    assert command("hunt", source, *flags, "--tries", 1, "--out", tmp_path / "again")[0] == 0


def test_mutation_keeps_to_even_sizes_and_all_sources_of_one_fault_are_merged(tmp_path):
    flags = ["--arg", "y: out f32[2]", "--arg", "x: in f32[2, cols]", "--arg", "cols: s32 = cols", "--grid", "1"]
    flags += [TESTDATA / "hunt" / "mean.cu", "--block", "2", "--entry", "mean", "--reference-entry", "reference"]
    assert report_of("hunt", *flags, "--size", "cols=2,12", "--out", tmp_path / "even")["verdict"] == "passed"
    odd = report_of("hunt", *flags, "--size", "cols=7", "--tries", 1, "--out", tmp_path / "odd")
    assert [(lead["source"], lead["duplicates"]) for lead in odd["findings"]] == [("fuzz", 2)]
