"""How a model is asked for tests of a kernel, and how its reply is read."""

from kernvet import frontends
from kernvet.hunt import forms
from kernvet.hunt.kernels.proposals import GROWTH_ALLOWED, Proposal
from kernvet.hunt.models import Wasted
from kernvet.spec import dtypes
from kernvet.spec.kernel import Kernel

_INSTRUCTIONS = """Answer with JSON alone, with at most three tests, like
{"tests": [{"why": "a few words", "sizes": {"n": 33}, "inputs": {"x": [0.5, -1e4, 0]}}]}
A list of values is repeated to fill its buffer. With an empty list, the values are chosen for you."""

_MOST_TESTS = 3
_TOKENS_PER_TEST = 200
_TOKENS_PER_VALUE = 25


def form(kernel: Kernel) -> forms.ReplyFormat:
    names = dict.fromkeys(name for grid in kernel.sizes for name in grid)
    sizes = forms.record(**{name: _size(kernel, name) for name in names})
    inputs = frontends.cases(kernel)[-1].inputs
    kinds = {each.name: "number" if dtypes.is_float(each.dtype) else "integer" for each in inputs}

    def schema(tokens: int) -> forms.Schema:
        tests = max(1, min(_MOST_TESTS, tokens // _TOKENS_PER_TEST))
        most = max(1, tokens // (tests * _TOKENS_PER_VALUE * (len(kinds) + 1)))
        values = forms.record(**{name: forms.list_of({"type": kind}, most, 0) for name, kind in kinds.items()})
        return forms.record(tests=forms.list_of(forms.record(why=forms.string(80), sizes=sizes, inputs=values), tests))

    return forms.ReplyFormat(_INSTRUCTIONS, schema)


def _size(kernel: Kernel, name: str) -> forms.Schema:
    axes = [grid[name] for grid in kernel.sizes if name in grid]
    listed = [value for axis in axes for value in ((axis[0], axis[-1]) if isinstance(axis, range) else axis)]
    whole = [value for value in listed if isinstance(value, int)]
    if len(whole) < len(listed):
        return {"enum": list(dict.fromkeys(listed))}
    return {"type": "integer", "minimum": min(1, *whole), "maximum": GROWTH_ALLOWED * max(1, *whole)}


def tests_in(reply: str) -> list[Proposal]:
    for found in forms.values_in(reply):
        tests = found.get("tests", [found]) if isinstance(found, dict) else found
        if isinstance(tests, list) and (proposals := [each for each in map(_proposal, tests) if each]):
            return proposals[:_MOST_TESTS]
    raise Wasted("the reply holds no test as JSON")


def _proposal(test: object) -> Proposal | None:
    if not isinstance(test, dict):
        return None
    sizes, inputs = test.get("sizes") or {}, test.get("inputs") or {}
    if not (isinstance(sizes, dict) and isinstance(inputs, dict) and (sizes or inputs)):
        return None
    lists = {name: values if isinstance(values, list) else [values] for name, values in inputs.items()}
    return Proposal(sizes, {name: values for name, values in lists.items() if values})
