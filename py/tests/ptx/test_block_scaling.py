"""Block-scaled products as Triton lays them out, in each format."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import kernvet

FOLDER = Path(__file__).parents[3] / "kernels/blackwell_matmul"
RIGHT = runpy.run_path(str(FOLDER / "reference.py"))["scaled"]
FORMATS = {
    "mxfp8": ("e4m3", "f8e4m3fn[128, 128]", "u8[128, 4]", 32, "120 <= {} <= 130"),
    "mxfp4": ("e2m1", "u8[128, 64]", "u8[128, 4]", 32, "120 <= {} <= 130"),
    "nvfp4": ("e2m1", "u8[128, 64]", "f8e4m3fn[128, 8]", 16, "{} >= 0"),
}


def declare(name):
    format_, factor, scales, stretch, limit = FORMATS[name]
    return kernvet.triton_kernel(
        FOLDER / "matmul.py",
        "scaled",
        [
            "c: out f32[128, 128]",
            f"a: in {factor}",
            f"b: in {factor}",
            f"a_scales: in {scales}",
            f"b_scales: in {scales}",
        ],
        grid=1,
        arch="sm_100",
        constants={"K": 128, "STRETCH": stretch, "FORMAT": format_},
        assume=[limit.format(each) for each in ("a_scales", "b_scales")],
    )


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4"])
def test_the_product_is_proved(name):
    report = kernvet.equiv(declare(name), RIGHT)
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda a, b, a_scales, b_scales: RIGHT(a, b, a_scales, b_scales.at[127, 7].set(b_scales[127, 6])),
        lambda a, b, a_scales, b_scales: RIGHT(a << 4 | a >> 4, b, a_scales, b_scales),
    ],
)
def test_a_misplaced_scale_or_nibble_is_found(wrong):
    assert kernvet.equiv(declare("nvfp4"), wrong).findings[0].kind == "wrong_value"


def test_known_values():
    # 1.5 and -6, times 0.5 and 1; with scales of 2 and 0.25.
    given = {"a": 0xF3, "b": 0x21, "a_scales": 128, "b_scales": 125}
    inputs = {name: np.full((128, 64 if len(name) == 1 else 4), value, np.uint8) for name, value in given.items()}
    assert (kernvet.run(declare("mxfp4"), inputs)["c"] == 64 * (0.75 - 6) / 2).all()
