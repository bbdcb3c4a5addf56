"""Single instructions against what an H200 made of them."""

import json

import ml_dtypes
import numpy as np
import pytest

from support import isa
from support.recordings import H200, module_at, run_form

FORMS = json.loads((H200 / "instructions.json").read_text())
RECORDED = np.load(H200 / "instructions.npz")
# Tensor cores are listed as approximate, since the ISA leaves their sums open, but are modelled exactly.
EXACT = [name for name, form in FORMS.items() if form["result"] == "exact" or name.startswith("mma")]
APPROXIMATE = [name for name in FORMS if name not in EXACT]
# The largest distance from the hardware, in steps of the result's bits. The default is 1.
STEPS = {"lg2": 2, "div": 2, "tanh_approx_f32": 2**7, "rcp_approx_ftz_f64": 2**32}
ABSOLUTE = {"sin": 2**-21, "cos": 2**-21, "lg2": 2**-22}


def run(name):
    return run_form(module_at(H200 / "instructions.ptx"), name, RECORDED[f"{name}.in"], FORMS[name]["outputs"])


@pytest.mark.parametrize("name", EXACT)
def test_a_form_gives_the_hardwares_bits_even_in_a_nan(name):
    np.testing.assert_array_equal(run(name), RECORDED[f"{name}.out"])


@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_approximate_form_is_close_to_the_hardware(name):
    kind = name.rpartition("_")[2].removesuffix("x2")
    dtype = np.dtype(ml_dtypes.bfloat16 if kind == "bf16" else f"f{int(kind[1:]) // 8}")
    actual, expected = (np.ascontiguousarray(bits).view(dtype) for bits in (run(name), RECORDED[f"{name}.out"]))
    steps = np.abs(
        actual.view(f"i{dtype.itemsize}").astype(object) - expected.view(f"i{dtype.itemsize}").astype(object)
    )
    with np.errstate(invalid="ignore"):
        is_near = np.abs(actual.astype(float) - expected.astype(float)) <= ABSOLUTE.get(name[:3], 0)
    assert (is_near | (steps <= STEPS.get(name, STEPS.get(name[:3], 1)))).all()


def test_the_scalar_model_that_checks_other_operands_agrees_with_the_hardware():
    checked = 0
    for name, form in FORMS.items():
        model = isa.model_of(form["instruction"].split()[0]) if form["instruction"].count(";") == 1 else None
        if model and (form["outputs"], form["inputs"]) == (1, len(model.sources)):
            results = [model(*row) for row in RECORDED[f"{name}.in"].T.tolist()]
            recorded = [bits % 2 ** isa.width(model.result) for bits in RECORDED[f"{name}.out"][0].tolist()]
            assert model.differences(results, recorded) == [], name
            checked += 1
    assert checked > 300
