"""What each macro takes, and the type and an example of each attribute."""

_SEQUENCES = ("list", "tuple", "range")

def as_list(value):
    """A lone item stands for a list of one, as it does in Python."""
    return list(value) if type(value) in _SEQUENCES else [value]

def pick(given, keys):
    return {key: given[key] for key in keys if key in given}

def step_parts(step):
    """Takes an item of `steps` apart.

    Args:
      step: a label, a dict with `kernel` and `bind`, or a pair.

    Returns:
      The kernel and its `bind`, or None if the item is malformed.
    """
    if type(step) == "dict":
        step = (step.get("kernel"), step.get("bind", {})) if pick(step, ["kernel", "bind"]) == step else ()
    parts = as_list(step) if type(step) in _SEQUENCES else [step, {}]
    well_formed = len(parts) == 2 and type(parts[0]) in ("string", "Label") and _dict_of("string", "int", "float")(parts[1])
    return parts if well_formed else None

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

def _flag():
    return _attribute("True or False", _one("bool", "int"), "True")

def _count(example):
    return _attribute("a positive whole number", lambda value: type(value) == "int" and value > 0, example)

def _expression(example):
    return _attribute("a number or an expression", _one("int", "string"), example)

def _is_constants(value):
    return _dict_of("int", "float", "bool", "string", "NoneType")(value)

ATTRIBUTES = {
    "allow_unknown": _strings_by_string('{"equiv": "the reason"}'),
    "arch": _string('"sm_80"'),
    "args": _strings('["y: out f32[n]", "x: in f32[n]", "n: s32 = n"]'),
    "assume": _strings('["x > 0"]'),
    "binary": _label('":a_layout_binary"'),
    "bind": _strings_by_string('{"name_in_the_reference": "name_here"}'),
    "block": _dimensions("[128]"),
    "cluster": _dimensions("[2]"),
    "configs": _attribute(
        "a list of dicts",
        lambda value: all([_is_constants(config) for config in as_list(value)]),
        '[{"BLOCK": 64, "num_warps": 4}]',
    ),
    "constants": _attribute("a dict of numbers, booleans, strings or None", _is_constants, '{"BLOCK": 128}'),
    "copts": _options('["-DNDEBUG"]'),
    "corpus": _labels('["saved.npz"]'),
    "data": _labels('["table.bin"]'),
    "defines": _attribute("a list of strings", _is_defines, '["TILE=16"]'),
    "deps": _labels('[":a_library"]'),
    "entry": _string('"name_of_the_function"'),
    "ensure": _string('"file.py:function"'),
    "executors": _strings('["x86"]'),
    "grad": _strings('["x", "w"]'),
    "grid": _dimensions('["cdiv(n, 128)"]'),
    "hdrs": _labels('["common.h"]'),
    "held_out": _string('"--size 20"'),
    "ignore": _string('"[0-9.]+ seconds"'),
    "imports": _options('["."]'),
    "includes": _options('["include"]'),
    "inputs": _string('"file.py:function"'),
    "jaxlib": _strings('["0.10.2", "0.12.1"]'),
    "known_findings": _strings_by_string('{"fuzz_x86: race at k.cu:20": "the reason"}'),
    "let": _attribute("a dict of expressions", _dict_of("string", "int", "float", "bool"), '{"BLOCK": "next_pow2(cols)"}'),
    "linkopts": _options('["-lm"]'),
    "min_gain": _attribute("a fraction", _is_gain, "0.02"),
    "num_stages": _expression("2"),
    "num_warps": _expression("4"),
    "ops": _strings('["dynamic-slice", "pad"]'),
    "outputs": _strings('["result.txt"]'),
    "parameters": _label('"tuned.json"'),
    "pgo": _flag(),
    "policy": _attribute("a name or a label", _one("string", "Label"), '"ext_tsp"'),
    "profiler": _attribute("callgrind or perf", lambda value: value in ("callgrind", "perf"), '"perf"'),
    "profiles": _labels('["perf.data"]'),
    "programs": _count("200"),
    "reference": _label('":another_kernel"'),
    "seconds": _count("60"),
    "seed": _attribute("a whole number", lambda value: type(value) == "int" and value >= 0, "1"),
    "shared_bytes": _expression('"4 * cols"'),
    "sizes": _attribute("a dict or a list of dicts", _list_of("dict"), '{"n": [1, 128, 1000]}'),
    "skip": _strings_by_string('{"layout": "the reason"}'),
    "src": _label('"file"'),
    "srcs": _attribute("a list of labels", _list_of("string", "Label"), '["first_file", "second_file"]'),
    "steps": _attribute(
        "a list of kernels, each perhaps with a `bind`",
        lambda value: all([step_parts(step) for step in as_list(value)]),
        '[":first", {"kernel": ":second", "bind": {"its_name": "name_here"}}]',
    ),
    "strict": _flag(),
    "thin_lto": _flag(),
    "validate": _strings('["gpu", "tpu"]'),
    "workloads": _strings('["--size 10", "< $(rootpath input.txt)"]'),
}

# Bazel's own, which it checks itself. The first go to every generated target, the others to the tests.
TARGET_ATTRIBUTES = ["visibility", "testonly", "tags", "target_compatible_with", "compatible_with", "deprecation"]
TEST_ATTRIBUTES = TARGET_ATTRIBUTES + ["size", "timeout", "shard_count", "flaky", "local", "env", "env_inherit", "exec_properties"]

_EXPECTATIONS = ["known_findings", "allow_unknown", "skip", "strict", "executors"]
_COMMON = ["reference", "bind", "assume", "ensure", "inputs", "corpus", "data", "min_gain"] + _EXPECTATIONS
_SIZED = ["args", "sizes", "let"]
_FUNCTION = ["src", "entry"] + _SIZED
_LAUNCH = ["grid", "block", "cluster", "shared_bytes"]
_COMPILER = ["deps", "hdrs", "includes", "defines", "copts"]
_PYTHON = ["deps", "imports"]
_TRITON = ["grid", "constants", "num_warps", "num_stages", "configs", "arch"]
_XLA = ["jaxlib", "validate"]

LAYOUT_PROGRAM = ["srcs"] + _COMPILER + [
    "linkopts",
    "pgo",
    "thin_lto",
    "workloads",
    "data",
    "profiler",
    "profiles",
    "policy",
    "parameters",
    "outputs",
    "ignore",
]

def _macro(attributes, required, executors = ["x86"], bazel_attributes = TEST_ATTRIBUTES, language = None, own_types = {}, **more):
    return struct(
        attributes = attributes,
        bazel_attributes = bazel_attributes,
        executors = executors,
        language = language,
        required = required,
        types = ATTRIBUTES | own_types,
        **more
    )

def _kernel(language, own, required, executors, toolchains = [], layouts = ["x86"], layout_toolchains = ["llvm", "valgrind"]):
    """`layouts` are the executors that have a layout test, and `layout_toolchains` what the one on x86 needs."""
    return _macro(
        own + _COMMON,
        required,
        executors,
        language = language,
        layout_toolchains = layout_toolchains,
        layouts = layouts,
        toolchains = toolchains,
    )

def _gpu_kernel(language, own, required, toolchains = []):
    return _kernel(language, own, required, ["x86", "gpu"], toolchains, ["x86", "gpu"], layout_toolchains = [])

def _xla_kernel(language, own, required):
    return _kernel(language, own + _XLA, required, ["x86", "gpu", "tpu"])

MACROS = {
    "cc_kernel": _kernel("cc", _FUNCTION + _COMPILER, ["src", "entry", "args"], ["x86"], ["llvm"]),
    "cuda_kernel": _gpu_kernel("cuda", _FUNCTION + _LAUNCH + _COMPILER + ["arch"], ["src", "entry", "args", "grid", "block"], ["cuda", "llvm"]),
    "hlo_module": _xla_kernel("hlo", ["src", "srcs"], ["src"]),
    "jax_kernel": _xla_kernel("jax", _FUNCTION + _PYTHON, ["src", "entry"]),
    "kernel_sequence": _kernel("sequence", ["steps"] + _SIZED, ["steps", "args"], ["x86", "gpu"]),
    "layout_binary": _macro(LAYOUT_PROGRAM, ["srcs", "workloads"], bazel_attributes = TARGET_ATTRIBUTES),
    "layout_test": _macro(["binary", "held_out", "min_gain"] + LAYOUT_PROGRAM, ["held_out"]),
    "ptx_kernel": _gpu_kernel("ptx", _FUNCTION + _LAUNCH, ["src", "entry", "args", "grid", "block"], ["cuda"]),
    "torch_kernel": _kernel("torch", _FUNCTION + _PYTHON + ["grad", "arch"], ["src", "entry"], ["x86"], layouts = []),
    "triton_kernel": _gpu_kernel("triton", _FUNCTION + _TRITON + _PYTHON, ["src", "entry", "args", "grid"], ["triton"]),
    "virtual_gpu_test": _macro(
        ["srcs", "arch", "args", "data", "known_findings", "seconds", "imports", "linkopts"] + _COMPILER,
        ["srcs"],
        own_types = {
            "arch": _strings('["sm_80", "sm_90"]'),
            "args": _options('["-k=small"]'),
            "known_findings": _strings_by_string('{"race at k.cu:20": "the reason"}'),
            "srcs": _attribute("a list of labels", _list_of("string", "Label"), '["test_ops.py"]'),
        },
    ),
    "xla_fuzz_test": _macro(["programs", "seconds", "seed", "ops", "corpus", "jaxlib"] + _EXPECTATIONS, [], ["x86", "gpu", "tpu"]),
}
