"""The rules check declarations in Starlark before Python sees them. The two must agree."""

import runpy
from pathlib import Path

import pytest

from kernvet.frontends import gpu_models
from kernvet.spec import declare, evaluate, expectations, expressions, sizes, type_names
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import InputError

RULES = Path(__file__).parents[3] / "rules"
# These two files are valid Python as well.
VOCABULARY = runpy.run_path(str(RULES / "private/checks/vocabulary.bzl"))
EXAMPLES = runpy.run_path(str(RULES / "tests/argument_examples.bzl"))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("TYPES", [spelling for spelling in type_names._SPELLINGS if " " not in spelling]),
        (
            "BUILT_IN_NAMES",
            [*expressions.FUNCTIONS, *expressions._KEYWORDS, *expressions._TRUTHS, *evaluate.NAMED_NUMBERS],
        ),
        ("TESTS", expectations.TESTS),
        ("ARCHS", [f"sm_{capability}" for capability in gpu_models._NAMES_AND_GIB]),
        ("KINDS", [kind.value for kind in Kind]),
    ],
)
def test_starlark_knows_the_same_words(name, words):
    assert set(VOCABULARY[name]) == set(words)


def cases_with(argument):
    args = ["source: in f32[n]", argument]
    return sizes.cases(declare.cc_kernel(__file__, "k", args, sizes={"T": ["f32"], "c": [2], "n": [1]}))


@pytest.mark.parametrize("argument", EXAMPLES["GOOD"])
def test_python_accepts_the_good_examples(argument):
    (case,) = cases_with(argument)
    assert case.parameters[1].name == argument.partition(":")[0].strip()


@pytest.mark.parametrize("argument", EXAMPLES["BAD"])
def test_python_refuses_whatever_starlark_does(argument):
    with pytest.raises(InputError):
        cases_with(argument)
