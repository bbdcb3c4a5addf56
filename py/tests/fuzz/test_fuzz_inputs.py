import numpy as np
import pytest

from kernvet.frontends import supplied
from kernvet.fuzz.distributions import DISTRIBUTIONS, LANDMARKS, LEVEL_ROWS, SCATTERED, STRESSES, WIDE_INTEGERS
from kernvet.fuzz.inputs import InputSource
from kernvet.spec.dtypes import BF16, BY_NAME
from kernvet.support.errors import InputError, Undecided
from support.formulas import Formula
from support.memory import allocating_less_than

ARGS = ["y: out f32[n]", "x: in f32[n]", "label: in s32[n]", "limit: f32"]
EVERY = (*DISTRIBUTIONS, *STRESSES, LEVEL_ROWS, SCATTERED, WIDE_INTEGERS)


def draws(args=ARGS, seed=0, n=200, **attributes):
    source = InputSource(Formula(None, args, sizes={"n": [n]}, **attributes), seed)
    drawn = {each.label: source.draw(each, number, source.fixed) for number, each in enumerate(EVERY)}
    return dict(source.corpus()) | {label: inputs for label, inputs in drawn.items() if inputs is not None}


@pytest.mark.parametrize("n", [0, 1, 5])
@pytest.mark.parametrize("name", [name for name in BY_NAME if name not in ("c64", "c128", "s4", "u4")])
def test_every_type_gets_every_distribution(name, n):
    drawn = draws(["y: out f32[1]", f"x: in {name}[2, n]", f"s: {name}"], n=n)
    assert len(drawn) == len(EVERY)
    for inputs in drawn.values():
        assert [(array.shape, array.dtype) for array in inputs.values()] == [
            ((2, n), BY_NAME[name]),
            ((), BY_NAME[name]),
        ]


def test_the_seed_decides_the_inputs():
    first, again, other = (draws(seed=seed)["ordinary"]["x"] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


def test_buffers_hit_constants_scalars_and_their_neighbours():
    inputs = draws([*ARGS, "eps: f32 = 0.25"], n=2000, constants=(0.3, float("inf")))["landmarks"]
    threshold = np.float32(0.3)
    for value in (threshold, -threshold, np.nextafter(threshold, np.float32(1)), 0.25, inputs["limit"]):
        assert value in inputs["x"]
    assert np.isfinite(inputs["x"]).all()


def test_many_scalars_take_little_memory():
    source = InputSource(Formula(None, ["y: out f32[1]", *(f"scale{number}: f32" for number in range(38))]), 0)
    with allocating_less_than(1 << 20):
        assert len(source.draw(LANDMARKS, 0, source.fixed)) == 38


@pytest.mark.parametrize(
    ("assume", "holds"),
    [
        (["x > 0"], lambda x, **_: x > 0),
        (["1000 <= x <= 1001"], lambda x, **_: (x >= 1000) & (x <= 1001)),
        (["0 <= label < n or label == -100"], lambda label, **_: (label >= 0) & (label < 200) | (label == -100)),
        (["label % 16 == 0", "label > 0"], lambda label, **_: (label % 16 == 0) & (label > 0)),
        (["abs(x) < limit", "limit > 2"], lambda x, limit, **_: (abs(x) < limit) & (limit > 2)),
    ],
)
def test_assumptions_hold_in_every_draw(assume, holds):
    drawn = draws(assume=assume)
    assert len(drawn) >= len(EVERY) - 2 and all(holds(**inputs).all() for inputs in drawn.values())
    assert len(np.unique(drawn["ordinary"]["x"])) > 100 and len(np.unique(drawn["ordinary"]["label"])) > 5


def test_the_ends_of_an_assumed_range_are_drawn():
    assert {0, 49_999} <= set(draws(assume=["0 <= label < 50000"], n=40)["landmarks"]["label"])


def test_a_proof_is_offered_finite_inputs_and_wide_integers():
    offered = [inputs for _, inputs in InputSource(Formula(None, ARGS, sizes={"n": [50]}))]
    assert all(np.isfinite(inputs["x"]).all() for inputs in offered)
    assert max(inputs["label"].max() for inputs in offered) == 2**31 - 1


def test_an_impossible_assumption_is_an_input_error():
    with pytest.raises(InputError, match="found no inputs that satisfy"):
        draws(assume=["x > 1", "x < 0"])


def test_an_inputs_function_provides_its_arguments():
    drawn = draws(inputs=lambda rng, n: {"label": rng.permutation(n)})
    assert all(sorted(inputs["label"]) == list(range(200)) for inputs in drawn.values())
    assert drawn["ordinary"]["label"].dtype == np.int32


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, **sizes: [1], "returned a list"),
        (lambda rng, **sizes: {"lable": 1}, "`lable` is not an input"),
        (lambda rng, **sizes: {"label": [1, 2]}, r"has shape \[2\]"),
        (lambda rng, n: {"label": np.full(n, 2**40)}, "do not fit s32"),
        (lambda rng, n: {"x": ["a"] * n}, "not an array of f32"),
        (lambda rng, n: {"label": np.full(n, -1)}, "breaks `label >= 0`"),
        (lambda rng, n: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_inputs_function_is_explained(function, message):
    with pytest.raises(InputError, match=message):
        draws(inputs=function, assume=["label >= 0"])


def test_the_corpus_comes_first_where_its_sizes_fit(tmp_path):
    np.savez(tmp_path / "fits.npz", x=np.arange(200.0))
    np.savez(tmp_path / "other.npz", x=np.arange(3.0))
    drawn = draws(corpus=[tmp_path / "other.npz", tmp_path / "fits.npz"])
    label, inputs = next(iter(drawn.items()))
    assert label.endswith("fits.npz") and inputs["x"][199] == 199 and len(drawn) == len(EVERY) + 1


def test_a_corpus_that_is_not_plain_arrays_is_refused(tmp_path):
    np.savez(tmp_path / "objects.npz", x=np.array([{}], object))
    (tmp_path / "text.npz").write_text("x = 1")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="not an .npz file of plain arrays"):
            draws(corpus=[path])


def test_saved_inputs_keep_their_bits(tmp_path):
    case = Formula(None, ["y: out f32[1]", "file: in bf16[2, 2]", "s: s64"]).case
    inputs = {"file": np.array([[0.1, np.nan], [-0.0, 3]], BF16).T, "s": np.array(2**60 + 1)}
    (tmp_path / "saved.npz").write_bytes(supplied.to_npz(inputs))
    loaded = supplied.from_file(tmp_path / "saved.npz", case)
    assert all(loaded[name].tobytes() == array.tobytes() for name, array in inputs.items())


def test_a_buffer_too_large_to_generate_is_refused_at_once():
    with pytest.raises(Undecided, match="2,400,000,064 cells"):
        draws(n=2_400_000_064)
