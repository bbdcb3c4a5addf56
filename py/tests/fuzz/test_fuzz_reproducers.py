"""Real kernels, from a finding to its replay."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet.fuzz import check_case, reproducer
from kernvet.spec import sizes
from kernvet.spec.settings import Settings
from kernvet.support.errors import InputError

DATA = Path(__file__).parents[3] / "testdata" / "fuzz"


@pytest.fixture
def failure(tmp_path):
    """A reproducer that has been moved, and whose original sources are gone."""
    home = shutil.copytree(DATA, tmp_path / "my kérnels")
    kernel = kernvet.cuda_kernel(
        src=home / "short_scale.cu",
        entry="scale",
        args=["y: out f32[n]", "x: in f32[n]", "count: s32 = n"],
        grid=["cdiv(n, 32)"],
        block=[32],
        sizes={"n": "1..500"},
        reference=kernvet.jax_kernel(src=home / "scale.py", entry="scale"),
    )
    (finding,) = check_case(kernel, sizes.case_at(kernel, {"n": 300}), Settings(out=tmp_path / "out")).findings
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["wrong_value"]
    shutil.rmtree(home)
    return finding, Path(shutil.move(finding.reproducer, tmp_path / "elsewhere"))


def test_a_failure_shrinks_and_replays_from_anywhere(failure):
    finding, folder = failure
    assert (finding.message, finding.sites[0].line) == ("y[40] is 1.0, expected 3.0", 6)
    assert np.load(folder / "inputs.npz")["x"].tolist() == [1] * 41
    _, result = reproducer.replay(folder, Settings())
    assert (result.verdict, result.name, result.findings[0].message) == ("failed", "n=41", finding.message)


def test_a_replay_passes_once_the_saved_source_is_fixed(failure):
    header = failure[1] / "sources" / "detail" / "reach.h"
    header.write_text(header.read_text().replace("40", "4000"))
    assert reproducer.replay(failure[1], Settings())[1].verdict == "passed"


def test_a_damaged_or_newer_reproducer_is_refused(failure):
    folder = failure[1]
    np.savez(folder / "inputs.npz", x=np.ones(2))
    with pytest.raises(InputError, match="do not fit"):
        reproducer.replay(folder, Settings())
    (folder / "reproducer.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="newer kernvet"):
        reproducer.replay(folder, Settings())
    with pytest.raises(InputError, match="not a reproducer"):
        reproducer.replay(folder / "sources", Settings())


def test_a_module_is_its_own_reference_and_strict_warnings_replay(tmp_path):
    kernel = kernvet.hlo_module(src=DATA / "abs_nan_ge_zero.hlo", strict=True)
    result = check_case(kernel, sizes.cases(kernel)[0], Settings(out=tmp_path))
    assert (result.verdict, [warning.kind for warning in result.warnings]) == ("passed", ["special_value"])
    assert result.fuzzing.variants
    _, replayed = reproducer.replay(Path(result.warnings[0].reproducer), Settings())
    assert replayed.warnings[0].message == result.warnings[0].message
