"""What each macro takes, and the type and an example of each attribute."""

_SEQUENCES = ("list", "tuple", "range")

def as_list(value):
    """A lone item stands for a list of one, as it does in Python."""
    return list(value) if type(value) in _SEQUENCES else [value]

def size_grids(given):
    return [grid for grid in as_list(given.get("sizes", [])) if grid]

def _one(*types):
    return lambda value: type(value) in types

def _list_of(*types):
    return lambda value: all([type(item) in types for item in as_list(value)])

def _dict_of(*types):
    return lambda value: type(value) == "dict" and all([type(k) == "string" and type(v) in types for k, v in value.items()])

def _or_select(accepts):
    return lambda value: type(value) == "select" or accepts(value)

def _attribute(kind, accepts, example):
    return struct(kind = kind, accepts = accepts, example = example)

def _string(example):
    return _attribute("a string", _one("string"), example)

def _strings(example):
    return _attribute("a list of strings", _list_of("string"), example)

def _options(example):
    return _attribute("a list of strings", _or_select(_list_of("string")), example)

def _label(example):
    return _attribute("a label", _one("string", "Label", "select"), example)

def _labels(example):
    return _attribute("a list of labels", _or_select(_list_of("string", "Label")), example)

def _strings_by_string(example):
    return _attribute("a dict of strings", _dict_of("string"), example)

def _dimensions(example):
    accepts = lambda value: _list_of("int", "string")(value) and len(as_list(value)) in (1, 2, 3)
    return _attribute("one to three numbers or expressions", accepts, example)

def _is_defines(value):
    return _or_select(_list_of("string"))(value) or _dict_of("int", "string")(value)

def _is_gain(value):
    if type(value) == "string":
        return value.removesuffix("%").removeprefix("-").replace(".", "", 1).isdigit()
    return type(value) in ("int", "float") and -1 <= value and value < 1

ATTRIBUTES = {
    "allow_unknown": _strings_by_string('{"equiv": "the reason"}'),
    "arch": _string('"sm_80"'),
    "args": _strings('["y: out f32[n]", "x: in f32[n]", "n: s32 = n"]'),
    "assume": _strings('["x > 0"]'),
    "bind": _strings_by_string('{"name_in_the_reference": "name_here"}'),
    "block": _dimensions("[128]"),
    "copts": _options('["-DNDEBUG"]'),
    "corpus": _labels('["saved.npz"]'),
    "data": _labels('["table.bin"]'),
    "defines": _attribute("a list of strings", _is_defines, '["TILE=16"]'),
    "deps": _labels('["helpers.py"]'),
    "entry": _string('"name_of_the_function"'),
    "executors": _strings('["x86"]'),
    "grid": _dimensions('["cdiv(n, 128)"]'),
    "hdrs": _labels('["common.h"]'),
    "imports": _options('["."]'),
    "includes": _options('["include"]'),
    "inputs": _string('"file.py:function"'),
    "known_findings": _strings_by_string('{"fuzz_x86: race at k.cu:20": "the reason"}'),
    "let": _attribute("a dict of expressions", _dict_of("string", "int", "float", "bool"), '{"BLOCK": "next_pow2(cols)"}'),
    "min_gain": _attribute("a fraction", _is_gain, "0.02"),
    "reference": _label('":another_kernel"'),
    "shared_bytes": _attribute("a number or an expression", _one("int", "string"), '"4 * cols"'),
    "sizes": _attribute("a dict or a list of dicts", _list_of("dict"), '{"n": [1, 128, 1000]}'),
    "skip": _strings_by_string('{"layout": "the reason"}'),
    "src": _label('"file"'),
    "srcs": _attribute("a list of labels", _list_of("string", "Label"), 'glob(["*.hlo"])'),
    "strict": _attribute("True or False", _one("bool", "int"), "True"),
}

# Bazel's own, which it checks itself. The first go to every generated target, the others to the tests.
TARGET_ATTRIBUTES = ["visibility", "testonly", "tags", "target_compatible_with", "compatible_with", "deprecation"]
TEST_ATTRIBUTES = TARGET_ATTRIBUTES + ["size", "timeout", "shard_count", "flaky", "local", "env", "env_inherit", "exec_properties"]

_COMMON = ["src", "reference", "bind", "assume", "inputs", "corpus", "data", "known_findings", "allow_unknown", "skip", "strict", "executors"]
_FUNCTION = ["entry", "args", "sizes", "let"]
_LAUNCH = ["grid", "block", "shared_bytes"]
_COMPILER = ["hdrs", "includes", "defines", "copts"]

def _macro(language, own, required, executors, toolchains = []):
    return struct(
        language = language,
        attributes = own + _COMMON,
        required = ["src"] + required,
        executors = executors,
        toolchains = toolchains,
    )

MACROS = {
    "cc_kernel": _macro("cc", _FUNCTION + _COMPILER + ["min_gain"], ["entry", "args"], ["x86"], ["llvm"]),
    "cuda_kernel": _macro("cuda", _FUNCTION + _LAUNCH + _COMPILER + ["arch"], ["entry", "args", "grid", "block"], ["x86", "gpu"], ["cuda"]),
    "hlo_module": _macro("hlo", ["srcs"], [], ["x86", "gpu", "tpu"]),
    "jax_kernel": _macro("jax", _FUNCTION + ["deps", "imports"], ["entry"], ["x86", "gpu", "tpu"]),
    "ptx_kernel": _macro("ptx", _FUNCTION + _LAUNCH, ["entry", "args", "grid", "block"], ["x86", "gpu"]),
}
