"""Triton's launcher and autotuner on the virtual GPU. Each program runs once, and the tests look at what it saw."""

import numpy as np
import pytest

from support.virtual_triton import run

VALUES = np.arange(96) - 8


@pytest.fixture(scope="module", params=["sm_80", "sm_90"])
def launching(request, tmp_path_factory):
    done = run(tmp_path_factory.mktemp("launching"), "launching.py", "--arch", request.param)
    assert f"sm_{done.seen['target']}" == request.param
    return done


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    return run(tmp_path_factory.mktemp("tuning"), "tuning.py")


def test_tuples_raw_pointers_and_scalars_of_every_width(launching):
    assert launching.seen["scalars"] == ["1.5", "2.0", "-3.0", "7.0", "1.0", "1.5", "1.0", "-inf"]


def test_heuristics_hooks_a_compiled_kernel_and_an_empty_grid(launching):
    assert launching.seen["doubled twice"] == [4, 8, 12, 16, 20]
    assert launching.seen["hooks"] == ["double"] * 3


def test_registers_are_counted_on_demand_and_benchmarks_are_repeatable(launching):
    registers, spills = launching.seen["registers"]
    assert 4 <= registers <= 32 and spills == 0
    assert launching.seen["bench"] == [1.0, 1.0]


def test_descriptors_from_the_host_and_from_the_kernel(launching):
    assert launching.seen["host descriptor"] == list(range(1, 193))
    assert launching.seen["own descriptor"] == sum(range(128, 192))
    needs_scratch = launching.seen["target"] == 90
    assert ("no allocator was set" in (launching.seen["no allocator"] or "")) == needs_scratch


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("host memory", "ValueError: Pointer argument cannot be accessed from Triton (cpu tensor?)"),
        ("tall grid", "RuntimeError: Triton Error [CUDA]: invalid argument"),
        ("assembly", "PTXASError"),
        ("shared memory", "OutOfResources: out of resource: shared memory"),
    ],
)
def test_a_launch_fails_as_on_a_gpu(launching, case, error):
    assert launching.seen[case].startswith(error)


def test_a_finding_is_placed_in_the_users_helper_and_at_the_launch(launching):
    (finding,) = launching.report["findings"]
    assert (launching.status, finding["kind"], finding["buffer"]) == (1, "out_of_bounds_read", "x")
    assert finding["message"] == "read of x[10], outside its 10 elements of 2 bytes"
    assert [site["text"].partition("# ")[2] for site in finding["sites"][:2]] == ["the stray read", "the stray launch"]


def test_the_first_config_with_enough_warps_that_compiles_wins(tuning):
    assert tuning.seen["winner"] == {"BLOCK": 32}
    assert tuning.seen["copy"] == VALUES.tolist()


@pytest.mark.parametrize(
    ("kernel", "result"),
    [
        ("copy", VALUES),
        ("increment_restored", VALUES + 1),
        ("clamp", np.maximum(VALUES, 0)),
        ("total_reset", [VALUES.sum()]),
        ("partial_sums", VALUES.reshape(3, 32).sum(axis=1)),
    ],
)
def test_kernels_that_autotuning_does_no_harm(tuning, kernel, result):
    assert tuning.seen[kernel] == list(result)
    assert not tuning.findings(kernel)


@pytest.mark.parametrize(
    ("kernel", "kind", "buffer", "words"),
    [
        ("increment", "repeated_update", "x", 'restore_value=["x"]'),
        ("total", "repeated_update", "y", "3792.0 after one run, and 7584.0 after two"),
        ("increment_by_table", "repeated_update", "memory", "pre_hook"),
        ("first_block_only", "nondeterminism", "y", "1504.0 with BLOCK=64"),
        ("drops_the_tail", "unwritten_output", "y", "BLOCK=64"),
        ("unmasked", "out_of_bounds_read", "x", "config is BLOCK=64"),
    ],
)
def test_faults_of_autotuning_and_of_configs_that_lose(tuning, kernel, kind, buffer, words):
    (finding,) = tuning.findings(kernel)
    assert (finding["kind"], finding["buffer"]) == (kind, buffer)
    assert words in "\n".join([*finding.get("details", []), *(site["role"] for site in finding["sites"])])


def test_a_second_run_compiles_nothing_and_checks_as_much(tuning, tmp_path):
    cache = tuning.folder / "cache"
    before = {file: file.stat().st_mtime for file in cache.rglob("*.ptx")}
    again = run(tmp_path, "tuning.py", cache=cache)
    assert before and {file: file.stat().st_mtime for file in cache.rglob("*.ptx")} == before
    assert not list(cache.rglob("*.autotune.json"))
    assert again.report["launches"] == tuning.report["launches"] and not again.launches("configs_left_out")


def test_configs_beyond_the_budget_are_counted_and_the_next_launch_takes_them_up(tmp_path):
    done = run(tmp_path, "sampling.py", "--seconds", "10")
    first, second = done.seen["tried"]
    assert first[0] == second[0] == 1 and 1 < len(first) < 8
    assert not set(first[1:]) & set(second[1:2])
    assert (done.status, done.launches("configs_left_out")) == (0, 16 - len(first) - len(second))


def test_a_config_that_compiles_without_end_is_given_up(tmp_path):
    done = run(tmp_path, "endless_compile.py", "--seconds", "2")
    assert (done.status, done.seen["y"], done.launches("configs_left_out")) == (0, [1], 1)
