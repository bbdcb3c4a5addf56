"""virtual_gpu_test: a project's own pytest files, or a CUDA program, on the virtual GPU."""

load("//rules/private/checks:attributes.bzl", "TARGET_ATTRIBUTES", "as_list", "pick")
load("//rules/private/checks:declaration.bzl", "checked")
load("//rules/private/checks:virtual_gpu.bzl", "COMPILED_SUFFIXES", "DEFAULT_ARCH", "runs_pytest")
load(":launch.bzl", "files_of", "runtimes_attribute")
load(":libraries.bzl", "SOURCE_ATTRIBUTES", "compiled_libraries", "library_keys", "python_libraries")
load(":macros.bzl", "list_attributes")
load(":paths.bzl", "holding", "in_runfiles", "search_path")
load(":routing.bzl", "SubjectInfo", "routed_test", "suite")
load(":runtime.bzl", "runtime_of")

SourcesInfo = provider(doc = "What a virtual_gpu_test runs.", fields = {"spec": "a dict, with paths as a test sees them"})

def _pytest_fields(ctx):
    """Fields of the spec, and the files that `deps` adds."""
    for file in ctx.files.srcs:
        if file.extension != "py":
            fail("`srcs` has pytest files, and also %s. Move that to `data`." % file.short_path)
    libraries = python_libraries(ctx)
    return {
        "imports": search_path(ctx, ctx.attr.imports, libraries.folders, ctx.files.srcs + libraries.files),
        "tests": [file.short_path for file in ctx.files.srcs if file.basename not in ("conftest.py", "__init__.py")],
    }, libraries.files

def _program_fields(ctx):
    """The same for a program. Its libraries' sources are compiled with it, so that their kernels have PTX too."""
    for file in ctx.files.srcs:
        if file.extension == "py":
            fail("`srcs` has %s only through another target. Name the pytest files themselves." % file.short_path)
    own = [file for file in ctx.files.srcs if file.extension in COMPILED_SUFFIXES]
    if not own:
        fail("`srcs` has nothing to compile. List pytest files, or a program's .cu files.")
    libraries = compiled_libraries(ctx)
    folders = [in_runfiles(each) for each in holding(libraries.folders, libraries.headers)]
    sources = depset(own + libraries.srcs + libraries.device_srcs).to_list()
    includes = search_path(ctx, ctx.attr.includes, folders, ctx.files.srcs + ctx.files.hdrs)
    return {
        "copts": ["-I" + each for each in includes] + ["-D" + each for each in libraries.defines + ctx.attr.defines] + ctx.attr.copts,
        "linkopts": ctx.attr.linkopts + libraries.linkopts,
        "sources": [file.short_path for file in sources],
    }, sources + libraries.headers

def _sources_impl(ctx):
    fields, deps = (_pytest_fields if ctx.attr.runs_pytest else _program_fields)(ctx)
    fields |= json.decode(ctx.attr.declaration)
    spec = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(spec, json.encode_indent(fields, indent = "  ") + "\n")
    return [
        SourcesInfo(spec = fields),
        SubjectInfo(
            arguments = ["-m", "kernvet.cli.bazel_virtual_gpu", "--spec=" + spec.short_path],
            files = depset([spec] + ctx.files.srcs + ctx.files.hdrs + deps, transitive = [files_of(ctx.attr.data)]),
            runtime = runtime_of(ctx.attr.runtimes),
        ),
    ]

virtual_gpu_sources = rule(
    implementation = _sources_impl,
    attrs = SOURCE_ATTRIBUTES | {
        "imports": attr.string_list(),
        "linkopts": attr.string_list(),
        "runs_pytest": attr.bool(),
        "runtimes": runtimes_attribute(),
        "srcs": attr.label_list(allow_files = True),
    },
)

_FOR_PYTEST = [Label("@kernvet_pip_pytest//:runtime"), Label("//rules/virtual_gpu:pytorch")]
_FOR_PROGRAMS = [Label("//rules/virtual_gpu:cuda")]

def virtual_gpu_test(name, **attributes):
    """A test for each `arch`, and their suite.

    Args:
      name: of the suite.
      **attributes: see docs/rules.md.
    """
    given = checked("virtual_gpu_test", name, attributes)
    is_python = runs_pytest(given)
    lists = list_attributes(given, ["srcs", "deps", "hdrs", "includes", "defines", "copts", "linkopts", "imports", "data"])
    virtual_gpu_sources(
        name = name + ".sources",
        declaration = json.encode(pick(given, ["known_findings", "seconds"])),
        library_keys = library_keys(lists.get("deps", []), is_python),
        runs_pytest = is_python,
        runtimes = _FOR_PYTEST if is_python else _FOR_PROGRAMS,
        **(pick(given, TARGET_ATTRIBUTES) | lists | {"tags": ["manual"], "testonly": True})
    )
    archs = as_list(given.get("arch", DEFAULT_ARCH))
    for arch in archs:
        routed_test(
            name = name + "." + arch,
            given = given | {"tags": list(given.get("tags", [])) + [arch]},
            check = "virtual_gpu",
            machine = "x86",
            subject = name + ".sources",
            arguments = ["--arch=" + arch],
            **list_attributes(given, ["args", "data"])
        )
    suite(name, [name + "." + arch for arch in archs], given)
