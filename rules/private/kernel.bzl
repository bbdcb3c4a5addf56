"""The rules behind the macros: a kernel, which writes its spec and compiles, and a test of one."""

load(":launch.bzl", "files_of", "launcher", "python_command", "quote", "run_in", "runtimes_attribute")
load(":runtime.bzl", "RuntimeInfo", "merge", "runtime_of")

KernelInfo = provider(
    doc = "A declared kernel, together with its reference.",
    fields = {
        "artifacts": "the folder of compiled forms, or None for a function that is only a reference",
        "runtime": "RuntimeInfo with the compilers that it needs",
        "sources": "depset of the files that `spec` names",
        "spec": "KernelSpec as a dict, with paths as a test sees them",
        "spec_file": "the same as JSON",
    },
)

_FORMAT_VERSION = 1

def _repository_root(label):
    return "../" + label.workspace_name if label.workspace_name else "."

def _normalized(path):
    parts = []
    for part in path.split("/"):
        if part == ".." and parts and parts[-1] != "..":
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    return "/".join(parts) or "."

def _search_path(ctx, folders, files):
    """The package's `folders`, then the roots of the repositories of `files`, as in Bazel's C++ and Python rules."""
    package = _repository_root(ctx.label) + "/" + ctx.label.package
    paths = [_normalized(package + "/" + folder) for folder in folders]
    paths += [_repository_root(file.owner) for file in files]
    return {path: True for path in paths}.keys()

def _spec(ctx, deps):
    spec = json.decode(ctx.attr.declaration) | {
        "copts": ctx.attr.copts,
        "corpus": [file.short_path for file in ctx.files.corpus],
        "defines": ctx.attr.defines,
        "deps": [file.short_path for file in deps],
        "format_version": _FORMAT_VERSION,
        "hdrs": [file.short_path for file in ctx.files.hdrs],
        "imports": _search_path(ctx, ctx.attr.imports, deps),
        "includes": _search_path(ctx, ctx.attr.includes, ctx.files.hdrs),
        "inputs": ctx.file.inputs_file.short_path + ":" + ctx.attr.inputs_function if ctx.file.inputs_file else "",
        "name": ctx.label.name,
        "reference": ctx.attr.reference[KernelInfo].spec if ctx.attr.reference else None,
        "src": ctx.file.src.short_path,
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
    references = [ctx.attr.reference[KernelInfo]] if ctx.attr.reference else []
    deps = files_of(ctx.attr.deps)
    sources = depset(
        ctx.files.src + ctx.files.hdrs + ctx.files.inputs_file + ctx.files.corpus,
        transitive = [deps, files_of(ctx.attr.data)] + [reference.sources for reference in references],
    )
    runtime = merge(
        [runtime_of(ctx.attr.runtimes), ctx.attr._kernvet[RuntimeInfo]] +
        [reference.runtime for reference in references],
    )
    spec = _spec(ctx, deps.to_list())
    spec_file = ctx.actions.declare_file(ctx.label.name + ".kernel.json")
    ctx.actions.write(spec_file, json.encode_indent(spec, indent = "  ") + "\n")
    artifacts = _compile(ctx, runtime, spec_file, sources) if ctx.attr.runnable else None
    return [
        DefaultInfo(files = depset([spec_file] + ([artifacts] if artifacts else []))),
        KernelInfo(artifacts = artifacts, runtime = runtime, sources = sources, spec = spec, spec_file = spec_file),
    ]

kernel = rule(
    implementation = _kernel_impl,
    attrs = {
        "copts": attr.string_list(),
        "corpus": attr.label_list(allow_files = True),
        "data": attr.label_list(allow_files = True),
        "declaration": attr.string(doc = "As JSON, the fields of KernelSpec that are settled at load time."),
        "defines": attr.string_list(),
        "deps": attr.label_list(allow_files = True),
        "hdrs": attr.label_list(allow_files = True),
        "imports": attr.string_list(),
        "includes": attr.string_list(),
        "inputs_file": attr.label(allow_single_file = True),
        "inputs_function": attr.string(),
        "reference": attr.label(providers = [KernelInfo]),
        "runnable": attr.bool(doc = "False for a function that takes its shapes from the kernel it is compared with."),
        "runtimes": runtimes_attribute(),
        "src": attr.label(allow_single_file = True, mandatory = True),
        "_kernvet": attr.label(default = "//py:package", providers = [RuntimeInfo]),
    },
    provides = [KernelInfo],
)

def _kernel_test_impl(ctx):
    info = ctx.attr.kernel[KernelInfo]
    command = python_command([
        "-m",
        "kernvet.cli.bazel_test",
        "--spec=" + info.spec_file.short_path,
        "--check=" + ctx.attr.check,
        "--executor=" + ctx.attr.executor,
        "--label=" + (str(ctx.label) if ctx.label.workspace_name else str(ctx.label).lstrip("@")),
        "--artifacts=" + info.artifacts.short_path,
    ])
    return [
        launcher(
            ctx,
            merge([info.runtime, runtime_of(ctx.attr.runtimes)]),
            "exec " + command,
            depset([info.spec_file, info.artifacts], transitive = [info.sources]),
        ),
        RunEnvironmentInfo(environment = ctx.attr.env, inherited_environment = ctx.attr.env_inherit),
    ]

kernel_test = rule(
    implementation = _kernel_test_impl,
    attrs = {
        "check": attr.string(values = ["fuzz", "equiv", "layout"]),
        "env": attr.string_dict(),
        "env_inherit": attr.string_list(),
        "executor": attr.string(),
        "kernel": attr.label(mandatory = True, providers = [KernelInfo]),
        "runtimes": runtimes_attribute(doc = "What this check needs beyond the kernel's compilers."),
    },
    test = True,
)
