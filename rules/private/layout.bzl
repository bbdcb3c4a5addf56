"""layout_binary and layout_test: a whole program, laid out for a workload.

Each step is an action that is told only what it needs, so a new policy neither compiles nor profiles again.
"""

load("//rules/private/checks:attributes.bzl", "LAYOUT_PROGRAM", "TARGET_ATTRIBUTES", "as_list", "pick")
load("//rules/private/checks:declaration.bzl", "checked")
load(":launch.bzl", "files_of", "launcher", "python_command", "run_in")
load(":libraries.bzl", "SOURCE_ATTRIBUTES", "compiled_libraries", "library_keys")
load(":macros.bzl", "list_attributes")
load(":paths.bzl", "action_search_path", "holding")
load(":routing.bzl", "SubjectInfo", "routed_test")
load(":runtime.bzl", "RuntimeInfo", "merge", "runtime_of")
load(":spec_fields.bzl", "fraction")

_MODULE = ["-m", "kernvet.cli.bazel_layout"]
_HEADERS = ["h", "hh", "hpp", "hxx", "inc", "inl", "def"]
_RUN_KEYS = ["workloads", "data"]
_POLICY_KEYS = ["policy", "parameters"]
_COMPARISON_KEYS = ["outputs", "ignore"]

_LaidOutInfo = provider(doc = "What layout_binary built.", fields = ["compiled", "fields", "graph", "program"])

def _expanded(ctx, workload, targets):
    """A run sees its data where a test would, whichever way the file is asked for."""
    for name in ("location", "execpath"):
        workload = workload.replace("$(" + name, "$(rootpath")
    return ctx.expand_location(workload, targets)

def _spec(ctx, step, fields, keys, spelling):
    """Writes those fields as JSON, and returns that file, then the files that they name."""
    spec, files = {"name": fields["name"]}, []
    for key in [key for key in keys if fields.get(key) not in (None, "", [])]:
        value = fields[key]
        if type(value) == "File":
            files.append(value)
            value = getattr(value, spelling)
        elif type(value) == "list" and type(value[0]) == "File":
            files += value
            paths = {file.short_path: getattr(file, spelling) for file in value}
            value = paths if key == "data" else paths.values()
        spec[key] = value
    file = ctx.actions.declare_file("%s.layout/%s.json" % (ctx.label.name, step))
    ctx.actions.write(file, json.encode_indent(spec, indent = "  ") + "\n")
    return [file] + files

def _step(ctx, fields, step, doing, keys, reads, writes):
    files = _spec(ctx, step, fields, keys, "path")
    flags = ["--%s=%s" % (flag, file.path) for flag, file in ({"spec": files[0]} | reads | writes).items()]
    run_in(
        ctx,
        runtime_of(ctx.attr._runtimes),
        [python_command(_MODULE + [step] + flags)],
        inputs = depset(files + reads.values()),
        outputs = writes.values(),
        mnemonic = "KernvetLayout" + step.capitalize(),
        progress_message = doing + " %{label}",
    )

def _laid_out_binary_impl(ctx):
    data, libraries = files_of(ctx.attr.data), compiled_libraries(ctx)
    fields = json.decode(ctx.attr.declaration) | {
        "copts": ctx.attr.copts,
        "data": data.to_list(),
        "defines": libraries.defines + ctx.attr.defines,
        "hdrs": ctx.files.hdrs + [file for file in ctx.files.srcs if file.extension in _HEADERS],
        "linkopts": ctx.attr.linkopts + libraries.linkopts,
        "name": ctx.label.name,
        "parameters": ctx.file.parameters,
        "profiles": ctx.files.profiles,
        "srcs": [file for file in ctx.files.srcs if file.extension not in _HEADERS] + libraries.srcs,
        "workloads": [_expanded(ctx, workload, ctx.attr.data) for workload in ctx.attr.workloads],
    }
    fields["includes"] = action_search_path(ctx, ctx.attr.includes, fields["hdrs"]) if fields["hdrs"] else []
    fields["includes"] += holding(libraries.folders, libraries.headers)
    fields["hdrs"] += libraries.headers
    fields["policy"] = ctx.file.policy_file or fields.get("policy")

    folder = ctx.label.name + ".layout/"
    compiled = ctx.actions.declare_directory(folder + "compiled")
    graph = ctx.actions.declare_file(folder + "graph")
    order = {
        "clusters": ctx.actions.declare_file(folder + "cc_profile.txt"),
        "symbols": ctx.actions.declare_file(folder + "ld_profile.txt"),
    }
    program = ctx.actions.declare_file(ctx.label.name)
    build_keys = ["srcs", "hdrs", "includes", "defines", "copts", "linkopts", "pgo", "thin_lto"]
    _step(ctx, fields, "compile", "Compiling", build_keys + (_RUN_KEYS if fields.get("pgo") else []), {}, {"out": compiled})
    _step(ctx, fields, "profile", "Profiling", _RUN_KEYS + ["profiles", "profiler"], {"compiled": compiled}, {"out": graph})
    _step(ctx, fields, "order", "Ordering the blocks of", _POLICY_KEYS, {"graph": graph}, order)
    _step(ctx, fields, "link", "Relinking", _RUN_KEYS + _COMPARISON_KEYS, {"compiled": compiled} | order, {"out": program})
    return [
        DefaultInfo(executable = program, runfiles = ctx.runfiles(transitive_files = data)),
        OutputGroupInfo(propeller = depset(order.values())),
        _LaidOutInfo(compiled = compiled, fields = fields, graph = graph, program = program),
    ]

_RUNTIMES = attr.label_list(
    default = ["//py:package", "//rules/toolchains:llvm", "//rules/toolchains:valgrind"],
    providers = [RuntimeInfo],
)

laid_out_binary = rule(
    implementation = _laid_out_binary_impl,
    attrs = SOURCE_ATTRIBUTES | {
        "linkopts": attr.string_list(),
        "parameters": attr.label(allow_single_file = [".json"]),
        "policy_file": attr.label(allow_single_file = [".py"]),
        "profiles": attr.label_list(allow_files = True),
        "srcs": attr.label_list(allow_files = True),
        "workloads": attr.string_list(),
        "_runtimes": _RUNTIMES,
    },
    executable = True,
)

def _measuring(ctx, step, keys, products):
    """How to run a step that takes the held-out workload."""
    built = ctx.attr.binary[_LaidOutInfo]
    fields = built.fields | json.decode(ctx.attr.declaration)
    fields["data"] = depset(built.fields["data"], transitive = [files_of(ctx.attr.data)]).to_list()
    fields["held_out"] = _expanded(ctx, fields["held_out"], ctx.attr.data)
    files = _spec(ctx, step, fields, ["held_out", "data"] + keys, "short_path")
    reads = {"spec": files[0]} | {product: getattr(built, product) for product in products}
    return SubjectInfo(
        arguments = _MODULE + [step] + ["--%s=%s" % (flag, file.short_path) for flag, file in reads.items()],
        files = depset(files + reads.values()),
        runtime = runtime_of(ctx.attr._runtimes),
    )

def _benchmark_impl(ctx):
    return [_measuring(ctx, "test", ["min_gain"] + _COMPARISON_KEYS + _POLICY_KEYS, ["compiled", "graph", "program"])]

def _tuner_impl(ctx):
    step = _measuring(ctx, "tune", ["workloads"] + _COMPARISON_KEYS + _POLICY_KEYS, ["compiled", "graph"])
    runtime = merge([step.runtime, ctx.attr._optuna[RuntimeInfo]])
    return [launcher(ctx, runtime, "exec " + python_command(step.arguments), step.files)]

_MEASURING_ATTRIBUTES = {
    "binary": attr.label(mandatory = True, providers = [_LaidOutInfo]),
    "data": attr.label_list(allow_files = True),
    "declaration": attr.string(),
    "_runtimes": _RUNTIMES,
}

layout_benchmark = rule(implementation = _benchmark_impl, attrs = _MEASURING_ATTRIBUTES)

layout_tuner = rule(
    implementation = _tuner_impl,
    attrs = _MEASURING_ATTRIBUTES | {"_optuna": attr.label(default = "@kernvet_pip_tune//:runtime")},
    executable = True,
)

def _binary(name, given):
    settled = pick(given, ["ignore", "profiler"]) | list_attributes(given, ["outputs"])
    settled |= {key: bool(given.get(key)) for key in ("pgo", "thin_lto")}
    attributes = pick(given, ["parameters"] + TARGET_ATTRIBUTES)
    attributes |= list_attributes(given, ["srcs", "deps", "hdrs", "includes", "defines", "copts", "linkopts", "data", "profiles"])
    attributes["library_keys"] = library_keys(attributes.get("deps", []))
    policy = given.get("policy", "")
    if type(policy) == "string" and policy.replace("_", "x").isalnum() or not policy:
        settled["policy"] = policy
    else:
        attributes["policy_file"] = policy
    laid_out_binary(name = name, declaration = json.encode(settled), workloads = as_list(given["workloads"]), **attributes)

def layout_binary(name, **attributes):
    """A C or C++ program, with its basic blocks ordered for `workloads`."""
    _binary(name, checked("layout_binary", name, attributes))

def layout_test(name, **attributes):
    """Measures a laid-out program against the plain one on `held_out`. NAME.tune searches for better parameters.

    Args:
      name: of the test.
      **attributes: see docs/rules.md.
    """
    given = checked("layout_test", name, attributes)
    if "binary" not in given:
        _binary(name + ".binary", pick(given, LAYOUT_PROGRAM + TARGET_ATTRIBUTES))
    settled = pick(given, ["held_out"]) | ({"min_gain": fraction(given["min_gain"])} if "min_gain" in given else {})
    shared = pick(given, TARGET_ATTRIBUTES) | list_attributes(given, ["data"]) | {
        "binary": given.get("binary", name + ".binary"),
        "declaration": json.encode(settled),
        "tags": ["manual"],
        "testonly": True,
    }
    layout_benchmark(name = name + ".benchmark", **shared)
    layout_tuner(name = name + ".tune", **shared)
    routed_test(name = name, given = given, check = "layout", machine = "x86", subject = name + ".benchmark")
