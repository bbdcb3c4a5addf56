"""Turns a declaration into a kernel and its tests."""

load("//rules/private/checks:attributes.bzl", "MACROS", "TARGET_ATTRIBUTES", "as_list", "pick", "step_parts")
load("//rules/private/checks:declaration.bzl", "checked")
load("//rules/private/checks:expectations.bzl", "covers")
load(":jax_releases.bzl", "RELEASES_WITH_PLUGINS", "jax_runtimes")
load(":kernel.bzl", "kernel")
load(":libraries.bzl", "library_keys")
load(":routing.bzl", "routed_test", "suite")
load(":spec_fields.bzl", "settled_fields")
load(":toolchains.bzl", "toolchains")

def list_attributes(given, keys):
    """Those that are given, as a rule takes them."""
    lists = {key: ["%s=%s" % pair for pair in value.items()] if type(value) == "dict" else value for key, value in pick(given, keys).items()}
    return {key: value if type(value) == "select" else as_list(value) for key, value in lists.items()}

def _step_attributes(steps):
    """A list of labels cannot hold one twice, and a sequence can."""
    labels, order = {}, []
    for label, bind in [step_parts(step) for step in as_list(steps)]:
        index = labels.setdefault(native.package_relative_label(label), len(labels))
        order.append({"bind": {name: str(value) for name, value in bind.items()}, "index": index})
    return {"step_order": json.encode(order), "steps": labels.keys()}

def _rule_attributes(macro, given):
    attributes = pick(given, ["src", "reference"] + TARGET_ATTRIBUTES)
    attributes |= list_attributes(given, ["hdrs", "includes", "defines", "copts", "deps", "imports", "corpus", "data"])
    attributes["is_python"] = "imports" in macro.attributes
    attributes["library_keys"] = library_keys(attributes.get("deps", []), attributes["is_python"])
    for name in ["inputs", "ensure"]:
        if name in given:
            attributes[name + "_file"], attributes[name + "_function"] = given[name].rsplit(":", 1)
    return attributes | (_step_attributes(given["steps"]) if "steps" in given else {})

def _tests_of(macro, given):
    """Each test's suffix, with its check and its executor."""
    if macro.language in ("jax", "torch") and "args" not in given:
        return {}
    have_plugins = all([release in RELEASES_WITH_PLUGINS for release in as_list(given.get("jaxlib", []))])
    executors = as_list(given.get("executors", macro.executors if have_plugins else ["x86"]))
    tests = {"fuzz_" + executor: ("fuzz", executor) for executor in executors}
    tests["equiv"] = ("equiv", "x86")
    tests |= {"equiv_" + device: ("equiv", device) for device in as_list(given.get("validate", []))}
    return tests | {"layout_" + executor: ("layout", executor) for executor in macro.layouts if executor in executors + ["x86"]}

def _test_runtimes(macro, check, executor, release):
    if executor == "x86":
        return toolchains(macro.layout_toolchains if check == "layout" else [])
    if (check, executor) == ("equiv", "gpu"):
        return jax_runtimes(release, "gpu_compiler")
    return jax_runtimes(release, executor) if "jaxlib" in macro.attributes else toolchains(["cuda"])

def _kernel_with_tests(macro, name, given, release):
    tests = _tests_of(macro, given)
    kernel(
        name = name,
        declaration = json.encode(settled_fields(macro.language, given)),
        jax = jax_runtimes(release),
        runnable = bool(tests),
        runtimes = [Label("//rules/virtual_gpu:pytorch")] if macro.language == "torch" else toolchains(macro.toolchains),
        **_rule_attributes(macro, given)
    )
    for suffix, (check, executor) in tests.items():
        routed_test(
            name = name + "." + suffix,
            # libtpu asks a cloud's metadata service about the machine, though only a compiler is wanted.
            given = given | ({"tags": list(given.get("tags", [])) + ["block-network"]} if suffix == "equiv_tpu" else {}),
            check = check,
            machine = "x86" if check == "equiv" else executor,
            skipped = any([covers(key, suffix) for key in given.get("skip", {})]),
            subject = name,
            arguments = ["--check=" + check, "--executor=" + executor],
            runtimes = _test_runtimes(macro, check, executor, release),
        )
    if tests:  # An empty suite would stand for every test in the package.
        suite(name + ".tests", [name + "." + suffix for suffix in tests], given)

def _suites_of(macro, name, members, given):
    for suffix in _tests_of(macro, given).keys() + ["tests"]:
        suite(name + "." + suffix, [member + "." + suffix for member in members], given)

def _for_each_release(macro, name, given):
    releases = as_list(given.get("jaxlib", [None]))
    if len(releases) == 1:
        _kernel_with_tests(macro, name, given, releases[0])
        return
    members = ["%s.jaxlib_%s" % (name, release) for release in releases]
    for member, release in zip(members, releases):
        _kernel_with_tests(macro, member, given, release)
    native.alias(name = name, actual = members[-1], **pick(given, TARGET_ATTRIBUTES))
    _suites_of(macro, name, members, given)

def _member_names(name, srcs):
    """NAME.STEM for each file, or where stems clash, NAME.PATH."""
    paths = [str(src).rpartition(":")[2] for src in srcs]
    stems = [path.rpartition("/")[2].rsplit(".", 1)[0] for path in paths]
    if len({stem: True for stem in stems}) < len(stems):
        stems = [str(src).lstrip("@/:").replace("//", "/").replace(":", "/") for src in srcs]
    return [name + "." + stem for stem in stems]

def _declare(macro_name, name, attributes):
    macro, given = MACROS[macro_name], checked(macro_name, name, attributes)
    if "srcs" not in given:
        _for_each_release(macro, name, given)
        return
    srcs = as_list(given["srcs"])
    members = _member_names(name, srcs)
    for member, src in zip(members, srcs):
        _for_each_release(macro, member, given | {"src": src})
    native.filegroup(name = name, srcs = members, **pick(given, TARGET_ATTRIBUTES))
    _suites_of(macro, name, members, given)

def cuda_kernel(name, **attributes):
    """A `__global__` function in CUDA C++, and its tests."""
    _declare("cuda_kernel", name, attributes)

def ptx_kernel(name, **attributes):
    """An `.entry` in PTX text, and its tests."""
    _declare("ptx_kernel", name, attributes)

def triton_kernel(name, **attributes):
    """A `@triton.jit` function, and its tests."""
    _declare("triton_kernel", name, attributes)

def torch_kernel(name, **attributes):
    """A PyTorch function that launches kernels. With `args` it gets tests; without, it is only a reference."""
    _declare("torch_kernel", name, attributes)

def kernel_sequence(name, **attributes):
    """Other kernels, launched in order over buffers that they share by name, and the tests of the whole."""
    _declare("kernel_sequence", name, attributes)

def jax_kernel(name, **attributes):
    """A JAX function. With `args` it gets tests; without, it is only a reference."""
    _declare("jax_kernel", name, attributes)

def hlo_module(name, **attributes):
    """HLO or StableHLO, in `src` or several `srcs`, and its tests."""
    _declare("hlo_module", name, attributes)

def cc_kernel(name, **attributes):
    """A C or C++ function, and its tests."""
    _declare("cc_kernel", name, attributes)
