"""Translation validation refutes the miscompiles of this release, and names the pass behind each."""

from pathlib import Path

import pytest

import kernvet

HLO_BUGS = Path(__file__).parents[3] / "testdata" / "hlo_bugs"
PASSES = {
    "abs_of_wrapped_square": "algsimp",
    "crop_into_reduce_window": "algsimp",
    "ds_of_ds": "algsimp",
    "folded_clz_negative": "constant_folding",
    "while_trip_count": "simplify-while-loops",
}


@pytest.mark.parametrize("name", PASSES)
def test_the_faulty_pass_is_named(name, tmp_path):
    (finding,) = kernvet.equiv(kernvet.hlo_module(src=HLO_BUGS / f"{name}.hlo"), out=tmp_path).findings
    assert finding.kind == "wrong_value"
    assert f"XLA's pass `{PASSES[name]}` makes it wrong:" in finding.details
    before, after = (Path(finding.reproducer, side).read_text() for side in ("before.hlo", "after.hlo"))
    assert before != after
