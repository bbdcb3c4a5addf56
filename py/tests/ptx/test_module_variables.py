from pathlib import Path

import numpy as np
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata" / "memory" / "variables.cu"


def declare(*variables):
    args = ["y: out f32[3]", "x: in f32[4]", *variables]
    return kernvet.cuda_kernel(src=SOURCE, entry="filter", args=args, grid=[1], block=[3])


def test_arguments_after_the_last_parameter_fill_and_read_variables():
    inputs = {"x": np.arange(4, dtype=np.float32), "taps": [10, 1], "launches": [7]}
    outputs = kernvet.run(declare("taps: in f32[2]", "launches: inout s32[1]"), inputs)
    assert {name: value.tolist() for name, value in outputs.items()} == {"y": [1, 12, 23], "launches": [8]}


def test_a_proof_covers_every_value_of_a_listed_variable():
    kernel = declare("taps: in f32[2]")
    assert kernvet.equiv(kernel, reference=lambda x, taps: taps[0] * x[:3] + taps[1] * x[1:]).verdict == "proved"
    assert kernvet.equiv(kernel, reference=lambda x, taps: taps[1] * x[:3] + taps[0] * x[1:]).verdict == "failed"


def test_a_proof_says_that_unlisted_variables_are_zero():
    assert "`taps` starts as zeros" in str(kernvet.equiv(declare()))


@pytest.mark.parametrize(
    ("variable", "message"),
    [("taps: in f32[5]", "the variable has 16"), ("taps: inout f32[4]", "cannot write"), ("tap: in f32[4]", "lists 3")],
)
def test_a_variable_that_does_not_fit_is_refused(variable, message):
    with pytest.raises(kernvet.InputError, match=message):
        kernvet.fuzz(declare(variable))
