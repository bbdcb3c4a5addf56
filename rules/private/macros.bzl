"""Turns a declaration into a kernel and its tests."""

load("//rules/private/checks:attributes.bzl", "MACROS", "TARGET_ATTRIBUTES", "TEST_ATTRIBUTES", "as_list", "size_grids")
load("//rules/private/checks:declaration.bzl", "declaration_problem")
load("//rules/private/checks:expectations.bzl", "covers")
load(":kernel.bzl", "kernel", "kernel_test")

def _pick(given, keys):
    return {key: given[key] for key in keys if key in given}

def _toolchains(names):
    return [Label("//rules/toolchains:" + name) for name in names]

def _axis(name, choices):
    values = [str(int(value) if type(value) == "bool" else value) for value in as_list(choices)]
    return {"name": name, "range": values[0]} if ".." in values[0] else {"name": name, "values": values}

def _fraction(value):
    return float(value[:-1]) / 100 if str(value).endswith("%") else float(value)

def _settled_fields(macro, given):
    """The fields of KernelSpec that name no file and take no select()."""
    fields = _pick(given, ["entry", "arch", "bind", "known_findings", "allow_unknown", "skip"])
    fields |= {key: [str(item) for item in as_list(given.get(key, []))] for key in ("args", "grid", "block", "assume")}
    fields |= {
        "has_args": "args" in given,
        "language": macro.language,
        "let": [{"expression": str(value), "name": name} for name, value in given.get("let", {}).items()],
        "shared_bytes": str(given.get("shared_bytes", "")),
        "sizes": [{"axes": [_axis(name, choices) for name, choices in grid.items()]} for grid in size_grids(given)],
        "strict": bool(given.get("strict")),
    }
    if "min_gain" in given:
        fields["min_gain"] = _fraction(given["min_gain"])
    return fields

def _rule_attributes(given):
    attributes = _pick(given, ["src", "reference"] + TARGET_ATTRIBUTES)
    for key, value in _pick(given, ["hdrs", "includes", "defines", "copts", "deps", "imports", "corpus", "data"]).items():
        if type(value) == "dict":
            value = ["%s=%s" % pair for pair in value.items()]
        attributes[key] = value if type(value) == "select" else as_list(value)
    if "inputs" in given:
        attributes["inputs_file"], attributes["inputs_function"] = given["inputs"].rsplit(":", 1)
    return attributes

def _tests_of(macro, given):
    """Each test's suffix, with its check and its executor."""
    if macro.language == "jax" and "args" not in given:
        return {}
    executors = as_list(given.get("executors", ["x86"]))
    tests = {"fuzz_" + executor: ("fuzz", executor) for executor in executors}
    tests["equiv"] = ("equiv", "x86")
    if macro.language == "cc":
        tests["layout_x86"] = ("layout", "x86")
    return tests

def _suite(name, tests, given):
    # On a suite, any tag but `manual` would filter its tests.
    tags = [tag for tag in given.get("tags", []) if tag == "manual"]
    native.test_suite(name = name, tests = tests, tags = tags, **_pick(given, ["visibility", "deprecation"]))

def _kernel_with_tests(macro, name, given):
    tests = _tests_of(macro, given)
    kernel(
        name = name,
        declaration = json.encode(_settled_fields(macro, given)),
        runnable = bool(tests),
        runtimes = _toolchains(macro.toolchains),
        **_rule_attributes(given)
    )
    for suffix, (check, executor) in tests.items():
        attributes = _pick(given, TEST_ATTRIBUTES)
        attributes.pop("testonly", None)
        attributes["tags"] = {tag: True for tag in list(given.get("tags", [])) + [check, executor]}.keys()
        if executor != "x86" or any([covers(key, suffix) for key in given.get("skip", {})]):
            attributes["target_compatible_with"] = given.get("target_compatible_with", []) + [Label("//rules:skipped")]
        kernel_test(
            name = name + "." + suffix,
            kernel = name,
            check = check,
            executor = executor,
            runtimes = _toolchains(["valgrind"] if check == "layout" else []),
            **attributes
        )
    if tests:  # An empty suite would stand for every test in the package.
        _suite(name + ".tests", [name + "." + suffix for suffix in tests], given)

def _member_names(name, srcs):
    """NAME.STEM for each file, or where stems clash, NAME.PATH."""
    paths = [str(src).rpartition(":")[2] for src in srcs]
    stems = [path.rpartition("/")[2].rsplit(".", 1)[0] for path in paths]
    if len({stem: True for stem in stems}) < len(stems):
        stems = [str(src).lstrip("@/:").replace("//", "/").replace(":", "/") for src in srcs]
    return [name + "." + stem for stem in stems]

def _declare(macro_name, name, attributes):
    given = {key: value for key, value in attributes.items() if value != None}
    problem = declaration_problem(macro_name, given)
    if problem:
        fail('%s "%s": %s' % (macro_name, name, problem))
    macro = MACROS[macro_name]
    if "srcs" not in given:
        _kernel_with_tests(macro, name, given)
        return
    srcs = as_list(given["srcs"])
    members = _member_names(name, srcs)
    for member, src in zip(members, srcs):
        _kernel_with_tests(macro, member, given | {"src": src})
    native.filegroup(name = name, srcs = members, **_pick(given, TARGET_ATTRIBUTES))
    for suffix in _tests_of(macro, given).keys() + ["tests"]:
        _suite(name + "." + suffix, [member + "." + suffix for member in members], given)

def cuda_kernel(name, **attributes):
    """A `__global__` function in CUDA C++. Makes NAME.fuzz_x86, NAME.equiv and NAME.tests."""
    _declare("cuda_kernel", name, attributes)

def ptx_kernel(name, **attributes):
    """An `.entry` in PTX text. Makes NAME.fuzz_x86, NAME.equiv and NAME.tests."""
    _declare("ptx_kernel", name, attributes)

def jax_kernel(name, **attributes):
    """A JAX function. With `args`, makes NAME.fuzz_x86, NAME.equiv and NAME.tests; without, it is only a reference."""
    _declare("jax_kernel", name, attributes)

def hlo_module(name, **attributes):
    """HLO or StableHLO, in `src` or several `srcs`. Makes NAME.fuzz_x86, NAME.equiv and NAME.tests."""
    _declare("hlo_module", name, attributes)

def cc_kernel(name, **attributes):
    """A C or C++ function. Makes NAME.fuzz_x86, NAME.equiv, NAME.layout_x86 and NAME.tests."""
    _declare("cc_kernel", name, attributes)
