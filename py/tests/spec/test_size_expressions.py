import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernvet import InputError
from kernvet.spec.evaluate import evaluate
from kernvet.spec.expressions import parse

SCOPE = {"n": 100, "lambda": 3, "T": "float32"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("cdiv(n, 32)", 4),
        ("cdiv(96, 32)", 3),
        ("next_pow2(n)", 128),
        ("next_pow2(128)", 128),
        ("next_pow2(0)", 1),
        ("min(n, 64, 70)", 64),
        ("n / 4", 25),
        ("n / 8", 12.5),
        ("1 / sqrt(n)", 0.1),
        ("1e-5f", 1e-5),
        ("0xff + 1_000", 1255),
        ("-inf", -math.inf),
        ("lambda * 2", 6),
        ("32 if n < 64 else 64 if n < 128 else 128", 64),
        ("n > 64 && !(n == 3) ? 1 : 2", 1),
        ("8 if T == f32 else 4", 8),
        ("T != 'f16'", True),
        ("sizeof(T) * n", 400),
        ("f64 if n > 10 else f32", "f64"),
        ("1 if n else 1 // 0", 1),
    ],
)
def test_values(text, value):
    assert evaluate(parse(text), SCOPE) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9**9**9", "too large"),
        ("1 << 10**12", "too large"),
        ("2**200 * 2**200", "too large"),
        ("exp(1e9)", "too large"),
        ("n // 0", "division by zero"),
        ("sqrt(-1)", "not defined for -1"),
        ("1.5 & 1", "not defined"),
        ("T * 1000000000", "`float32` is not one"),
        ("__import__('os')", "unknown function"),
        ("cdvi(n, 2)", "Did you mean `cdiv`"),
        ("cdiv(n)", "two operands"),
        ("lamda", "Did you mean `lambda`"),
        ("n = 3", "`==`"),
        ("(n", "expected `\\)`"),
        ("", "found the end"),
        ("(" * 500 + "1" + ")" * 500, "nested deeper"),
        ("min(" * 400 + "1" + ",1)" * 400, "nested deeper|longer than"),
        ("+".join("1" * 900), "nested deeper"),
        ("(0<" * 40 + "1" + "<2)" * 40, "nested deeper"),
        ("9" * 5000, "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        evaluate(parse(text), SCOPE)


OPERATORS = st.sampled_from(["+", "-", "*", "//", "%", "&", "|", "^", "<", "<=", "==", "!="])
ARITHMETIC = st.recursive(
    st.integers(0, 9).map(str),
    lambda inner: st.one_of(
        st.tuples(inner, OPERATORS, inner).map(" ".join),
        st.builds("({})".format, inner),
        st.builds("-{}".format, inner),
        st.builds("({} if {} else {})".format, inner, inner, inner),
        st.builds("-({}) ** 2".format, inner),
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(ARITHMETIC)
def test_precedence_is_pythons(text):
    try:
        expected = eval(text)
    except ZeroDivisionError:
        with pytest.raises(InputError):
            evaluate(parse(text), {})
    else:
        assert evaluate(parse(text), {}) == expected


WORDS = ["n", "T", "nan", "inf", "2.5", "-1", "0", "(", ")", ",", "if", "else", "not", "**", "<<", "/", "~", "'", "²"]


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.lists(st.sampled_from([*WORDS, "next_pow2(", "floor(", "sizeof(", "cdiv("]), max_size=6).map(" ".join))
def test_any_text_gives_a_value_or_an_input_error(text):
    with contextlib.suppress(InputError):
        assert isinstance(evaluate(parse(text), SCOPE), int | float | str)
