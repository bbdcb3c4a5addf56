"""The rule behind the kernel macros. It writes the spec and compiles."""

load(":launch.bzl", "files_of", "python_command", "quote", "run_in", "runtimes_attribute")
load(":libraries.bzl", "SOURCE_ATTRIBUTES", "compiled_libraries", "python_libraries")
load(":paths.bzl", "holding", "in_runfiles", "search_path")
load(":routing.bzl", "SubjectInfo")
load(":runtime.bzl", "RuntimeInfo", "merge", "runtime_of")

KernelInfo = provider(
    doc = "A declared kernel, together with its reference and its steps.",
    fields = {
        "runtime": "RuntimeInfo with the compilers that it needs",
        "sources": "depset of the files that `spec` names",
        "spec": "KernelSpec as a dict, with paths as a test sees them",
    },
)

_FORMAT_VERSION = 1

def _location(file, function):
    return file.short_path + ":" + function if file else ""

def _python_fields(ctx):
    """Fields of the spec, and the files that `deps` adds."""
    libraries = python_libraries(ctx)
    return {
        "deps": [file.short_path for file in libraries.files],
        "imports": search_path(ctx, ctx.attr.imports, libraries.folders, libraries.files),
    }, libraries.files

def _compiler_fields(ctx):
    """The same for C, C++ and CUDA. Of a library's headers, only those that are included get read."""
    libraries = compiled_libraries(ctx)
    folders = [in_runfiles(each) for each in holding(libraries.folders, libraries.headers)]
    return {
        # Not among `defines`, whose values may name sizes.
        "copts": ["-D" + define for define in libraries.defines] + ctx.attr.copts,
        "defines": ctx.attr.defines,
        "hdrs": [file.short_path for file in ctx.files.hdrs],
        "includes": search_path(ctx, ctx.attr.includes, folders, ctx.files.hdrs),
    }, libraries.headers

def _spec(ctx, fields):
    spec = json.decode(ctx.attr.declaration) | fields | {
        "corpus": [file.short_path for file in ctx.files.corpus],
        "ensure": _location(ctx.file.ensure_file, ctx.attr.ensure_function),
        "format_version": _FORMAT_VERSION,
        "inputs": _location(ctx.file.inputs_file, ctx.attr.inputs_function),
        "name": ctx.label.name,
        "reference": ctx.attr.reference[KernelInfo].spec if ctx.attr.reference else None,
        "src": ctx.file.src.short_path if ctx.file.src else "",
        "steps": [
            {"bind": step["bind"], "kernel": ctx.attr.steps[step["index"]][KernelInfo].spec}
            for step in json.decode(ctx.attr.step_order)
        ],
    }
    return {field: value for field, value in spec.items() if value or field == "min_gain"}

def _compile(ctx, runtime, spec_file, sources):
    """Compiles among links laid out like the tests' runfiles.

    So generated files lie beside the checked-in ones, and the paths in the results are the ones that tests see.
    """
    artifacts = ctx.actions.declare_directory(ctx.label.name + ".artifacts")
    links = ctx.actions.args()
    links.add_all(depset([spec_file], transitive = [sources]), map_each = _link_arguments, expand_directories = False)
    run_in(
        ctx,
        runtime,
        [
            "out=$PWD/" + quote(artifacts.path),
            "stage=$(mktemp -d)",
            "trap 'rm -rf \"$stage\"' EXIT",
            "while (($#)); do",
            '  link=$stage/main/$2; mkdir -p "${link%/*}"; ln -s "$PWD/$1" "$link"; shift 2',
            "done",
            'cd "$stage/main"',
            python_command(["-m", "kernvet.cli.bazel_compile", "--spec", spec_file.short_path, "--out"]) + ' "$out"',
        ],
        arguments = [links],
        inputs = depset([spec_file], transitive = [sources]),
        outputs = [artifacts],
        mnemonic = "KernvetCompile",
        progress_message = "Compiling kernel %{label}",
    )
    return artifacts

def _link_arguments(file):
    return [file.path, file.short_path]

def _kernel_impl(ctx):
    others = [target[KernelInfo] for target in ctx.attr.steps + ([ctx.attr.reference] if ctx.attr.reference else [])]
    fields, deps = (_python_fields if ctx.attr.is_python else _compiler_fields)(ctx)
    sources = depset(
        ctx.files.src + ctx.files.hdrs + ctx.files.inputs_file + ctx.files.ensure_file + ctx.files.corpus + deps,
        transitive = [files_of(ctx.attr.data)] + [other.sources for other in others],
    )
    runtime = merge([runtime_of(ctx.attr.runtimes), ctx.attr._kernvet[RuntimeInfo]] + [other.runtime for other in others])
    spec = _spec(ctx, fields)
    spec_file = ctx.actions.declare_file(ctx.label.name + ".kernel.json")
    ctx.actions.write(spec_file, json.encode_indent(spec, indent = "  ") + "\n")
    info = KernelInfo(runtime = runtime, sources = sources, spec = spec)
    if not ctx.attr.runnable:
        return [DefaultInfo(files = depset([spec_file])), info]

    # One process has one jax, so a kernel that refers to this one does not inherit its release.
    runtime = merge([runtime_of(ctx.attr.jax), runtime])
    artifacts = _compile(ctx, runtime, spec_file, sources)
    return [
        DefaultInfo(files = depset([spec_file, artifacts])),
        info,
        SubjectInfo(
            arguments = ["-m", "kernvet.cli.bazel_test", "--spec=" + spec_file.short_path, "--artifacts=" + artifacts.short_path],
            files = depset([spec_file, artifacts], transitive = [sources]),
            runtime = runtime,
        ),
    ]

kernel = rule(
    implementation = _kernel_impl,
    attrs = SOURCE_ATTRIBUTES | {
        "corpus": attr.label_list(allow_files = True),
        "ensure_file": attr.label(allow_single_file = True),
        "ensure_function": attr.string(),
        "imports": attr.string_list(),
        "inputs_file": attr.label(allow_single_file = True),
        "inputs_function": attr.string(),
        "is_python": attr.bool(),
        "jax": runtimes_attribute(doc = "Takes the place of the default release."),
        "reference": attr.label(providers = [KernelInfo]),
        "runnable": attr.bool(doc = "False for a function that takes its shapes from the kernel it is compared with."),
        "runtimes": runtimes_attribute(),
        "src": attr.label(allow_single_file = True),
        "step_order": attr.string(default = "[]", doc = "As JSON, each launch's `bind` and its `index` in `steps`."),
        "steps": attr.label_list(providers = [KernelInfo]),
        "_kernvet": attr.label(default = "//py:package", providers = [RuntimeInfo]),
    },
    provides = [KernelInfo],
)
