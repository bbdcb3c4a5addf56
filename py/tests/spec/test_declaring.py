import json
from pathlib import Path

import pytest

import kernvet
from kernvet import InputError
from kernvet.spec.expectations import parse_known_finding
from kernvet.spec.serialize import from_spec, read_spec, to_spec
from support.declarations import declared


def doubled(x):
    return 2 * x


def test_numbers_and_strings_and_paths_declare_the_same_kernel():
    assert declared(src=Path(__file__), grid=[2], block=(32, 4)) == declared(src=__file__, grid="2", block=["32", "4"])


def test_a_plain_function_is_a_jax_reference():
    reference = declared(reference=doubled).reference
    assert (reference.language, reference.name, reference.function, reference.args) == ("jax", "doubled", doubled, None)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"size": {}}, "Did you mean `sizes`"),
        ({"min_gain": 0.1}, "cuda_kernel: there is no attribute `min_gain`"),
        ({"grid": None}, "`grid` is missing"),
        ({"grid": [1, 1, 1, 1]}, "grid: expected one to three"),
        ({"entry": 3}, "entry: expected a string"),
        ({"src": Path(__file__).with_name("test_declarin.py")}, "Did you mean `test_declaring.py`"),
        ({"src": Path(__file__).parent}, "not a regular file"),
        ({"reference": ":softmax"}, "expected a kernel"),
        ({"inputs": "make.py"}, "file.py:function"),
        ({"executors": ["x68"]}, "no executor"),
        ({"skip": {"layuot": "slow"}}, "Did you mean `layout`"),
        ({"allow_unknown": {"equiv": " "}}, "no reason"),
        ({"allow_unknown": ["equiv"]}, "expected a dict"),
        ({"known_findings": {"race": "r"}}, "names no test"),
        ({"known_findings": {"fuzz: rase": "r"}}, "Did you mean `race`"),
        ({"known_findings": {"fuzz: race at": "r"}}, "malformed"),
        ({"known_findings": {"fuzz: race if jax<1": "r"}}, "unknown condition"),
    ],
)
def test_errors(attributes, message):
    with pytest.raises(InputError, match=message):
        declared(**attributes)


@pytest.mark.parametrize("clauses", ["at a b.cu:20 if jaxlib<0.12 flaky", "[flaky] [at a b.cu:20] [if jaxlib < 0.12]"])
def test_the_grammar_of_known_findings(clauses):
    known = parse_known_finding(f"fuzz_x86: wrong_value {clauses}", "why")
    assert (known.test, known.kind, known.place, known.flaky) == ("fuzz_x86", "wrong_value", "a b.cu:20", True)
    assert known.conditions == (("<", (0, 12)),)


@pytest.mark.parametrize(
    ("condition", "versions"),
    [
        ("jaxlib<0.12", ["0.9.0", "0.10.2"]),
        ("jaxlib==0.12", ["0.12.0", "0.12.1.dev3"]),
        ("jaxlib>=0.10,<0.12.1", ["0.10.2", "0.12.0"]),
    ],
)
def test_versions_compare_as_numbers(condition, versions):
    known = parse_known_finding(f"equiv: race if {condition}", "why")
    assert list(filter(known.applies_to, ["0.9.0", "0.10.2", "0.12.0", "0.12.1.dev3"])) == versions


def test_a_spec_holds_the_whole_declaration():
    kernel = declared(
        "x: in T[n]",
        sizes=[{"n": "4..64 step 4", "T": ["f32", "unsigned int"]}, {"n": [-1, 2], "eps": 1e-5, "m": "n + 1"}],
        let={"b": "n", "a": "b"},
        shared_bytes="4 * n",
        hdrs=[__file__],
        includes=["."],
        defines={"N": "n"},
        assume=["x > 0"],
        inputs=f"{__file__}:doubled",
        reference=kernvet.cc_kernel(__file__, "f", [], min_gain=0.0),
        bind={"a": "x"},
        known_findings={"fuzz: race": "why"},
        allow_unknown={"equiv": "why"},
        skip={"layout": "why"},
        strict=True,
    )
    assert from_spec(to_spec(kernel), Path()) == kernel


def test_a_function_given_directly_is_stored_by_its_file():
    loaded = from_spec(to_spec(kernvet.jax_kernel(doubled)), Path())
    assert (loaded.src, loaded.entry) == (Path(__file__), "doubled")
    with pytest.raises(InputError, match="in no file"):
        from_spec(to_spec(kernvet.jax_kernel(lambda x: x)), Path())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"format_version": 99, "new_field": 1}), "newer kernvet"),
        (json.dumps({"gird": ["1"]}), "gird"),
        ("[]", "JSON object"),
        ("{\n", "not valid JSON"),
        ("[" * 100_000, "too deeply"),
    ],
    ids=range(5),
)
def test_bad_spec_files(tmp_path, text, message):
    (tmp_path / "k.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_spec(tmp_path / "k.json")
