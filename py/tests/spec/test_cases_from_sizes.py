import numpy as np
import pytest

from kernvet import InputError
from kernvet.spec.sizes import case_at, cases, substitute
from support.declarations import declared, only_case


def names(seed=0, **attributes):
    return [case.name for case in cases(declared(**attributes), seed)]


def sampled(choices, seed=0, **attributes):
    return [case.sizes["n"] for case in cases(declared(sizes={"n": choices}, **attributes), seed)]


def test_every_combination_is_a_case_and_repeats_are_dropped():
    grids = [{"r": [1, 4], "c": [8, 9]}, {"r": 4, "c": [9, 10]}]
    assert names(sizes=grids) == ["r=1 c=8", "r=1 c=9", "r=4 c=8", "r=4 c=9", "r=4 c=10"]


def test_a_kernel_with_no_sizes_has_one_case():
    assert names() == ["default"]


def test_values_may_be_text_numpy_or_expressions_over_other_sizes():
    case = only_case(sizes={"c": "a + b", "a": "2**4", "b": np.int64(3), "T": np.float16, "Op": "Sum", "on": True})
    assert case.sizes == {"a": 16, "b": 3, "c": 19, "T": "float16", "Op": "Sum", "on": 1}


def test_let_may_be_in_any_order_and_is_not_in_the_name():
    case = only_case(sizes={"n": 100}, let={"A": "B // 32", "B": "next_pow2(n)"})
    assert (case.name, case.sizes) == ("n=100", {"n": 100, "A": 4, "B": 128})


@pytest.mark.parametrize("seed", range(10))
def test_a_range_is_sampled_at_its_ends_and_at_edges(seed):
    values = sampled("1..4096", seed)
    assert len(values) == 8
    assert values == sorted(values)
    assert (values[0], values[-1]) == (1, 4096)
    assert {1, 31} <= {value % 32 for value in values[1:]}


def test_samples_depend_on_the_seed_alone():
    assert sampled("1..4096") == [1, 31, 33, 103, 1774, 2048, 3073, 4096]
    assert sampled("1..4096", seed=1) != sampled("1..4096")


def test_short_ranges_steps_and_python_ranges():
    assert sampled("3..6") == sampled(range(3, 7)) == [3, 4, 5, 6]
    assert sampled("4..18 step 4") == [4, 8, 12, 16]


def test_the_large_ends_of_two_ranges_do_not_meet():
    pairs = [(case.sizes["m"], case.sizes["n"]) for case in cases(declared(sizes={"m": "1..999", "n": "1..777"}))]
    assert (1, 1) in pairs
    assert (999, 777) not in pairs
    assert tuple(np.max(pairs, axis=0)) == (999, 777)


def test_an_assumption_about_sizes_chooses_among_them():
    assert sampled([3, 4, 8], assume=["n % 4 == 0"]) == [4, 8]
    values = sampled("1..4096", assume=["n % 4 == 0"])
    assert len(values) == 8
    assert all(value % 4 == 0 for value in values)


def test_case_at_derives_let_afresh_and_fills_in_lone_choices():
    kernel = declared(sizes={"n": [1, 2], "T": "f16"}, let={"twice": "2 * n"}, assume=["n < 10"])
    assert case_at(kernel, {"n": "7", "twice": 0}).sizes == {"n": 7, "T": "f16", "twice": 14}
    with pytest.raises(InputError, match="n < 10"):
        case_at(kernel, {"n": 10})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"sizes": {"n": []}}, "no values"),
        ({"sizes": {"n": "9..1"}}, "smaller end first"),
        ({"sizes": {"n": [1, "2..9"]}}, "item of a list"),
        ({"sizes": {"n": "1..10**30"}}, "too large"),
        ({"sizes": {"n m": [1]}}, "not a name"),
        ({"sizes": {"n": [None]}}, "a number or a type"),
        ({"sizes": [1, 2]}, "expected a dict"),
        ({"sizes": dict.fromkeys("abcde", list(range(10)))}, "more than 10,000"),
        ({"sizes": {"n": [3]}, "assume": ["n > 3"]}, "no choice of sizes"),
        ({"let": {"a": "b", "b": "a"}}, "circular"),
        ({"sizes": {"n": 1}, "let": {"n": 2}}, "both"),
        ({"sizes": {"n": 1}, "grid": "n // 2"}, 'grid "n // 2" at n=1: .* at least 1, not 0'),
    ],
)
def test_errors(attributes, message):
    with pytest.raises(InputError, match=message):
        names(**attributes)


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("n<T, n, n / 2>", "n<__half, 100, 100 / 2>"),
        ("ops::k<cdiv(n, 32), next_pow2(n)>", "ops::k<4,128>"),
        ("k<Tile<n>, ops::n, U>", "k<Tile<100>, ops::n, float>"),
        ("n=n", "n=100"),
        ("SHIFT=1-low", "SHIFT=1-(-3)"),
        ("WIDE=4 if n > 64 else 1", "WIDE=4"),
        ('NAME="n"', 'NAME="n"'),
        ("LIMIT=min(a, n)", "LIMIT=min(a, 100)"),
    ],
)
def test_substitute(text, filled):
    assert substitute(text, {"n": 100, "T": "f16", "U": "float", "low": -3}) == filled


def test_substitute_spells_types_for_c():
    assert substitute("REAL=T", {"T": "float16"}, cuda=False) == "REAL=_Float16"
