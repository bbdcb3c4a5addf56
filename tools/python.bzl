"""Rules for kernvet's own Python: the package, its programs and its tests."""

# buildifier: disable=bzl-visibility
load("//rules/private:launch.bzl", "files_of", "launcher", "python_command", "quote", "run_in", "runtimes_attribute")

# buildifier: disable=bzl-visibility
load("//rules/private:runtime.bzl", "RuntimeInfo", "location", "merge", "parent_location", "runtime", "runtime_of")

def _importable(package):
    return runtime([package], python_path = [parent_location(package)])

def _kernvet_package_impl(ctx):
    base = runtime_of(ctx.attr.runtimes)
    package = ctx.actions.declare_directory("kernvet")
    loop_sources = ctx.actions.declare_directory("loop_sources/kernvet")
    warm_cache = ["-m", "kernvet.cli.warm_cache"]
    sources = ctx.files.srcs[0].path.partition(ctx.label.package + "/kernvet/")
    prefix = sources[0] + sources[1]
    run_in(
        ctx,
        base,
        [
            "out=$PWD/" + quote(package.path),
            '(cd %s && cp --parents --dereference --no-preserve=mode -- "$@" "$out")' % quote(prefix),
            python_command(["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "-d", "kernvet", package.path]),
            'PYTHONPATH="${out%/*}" ' + python_command(warm_cache + ["--extract", loop_sources.path]),
        ],
        arguments = [source.path.removeprefix(prefix) for source in ctx.files.srcs],
        inputs = depset(ctx.files.srcs),
        outputs = [package, loop_sources],
        mnemonic = "KernvetBytecode",
        progress_message = "Compiling kernvet to bytecode",
    )

    loops = ctx.actions.declare_directory("compiled_loops")
    run_in(
        ctx,
        merge([_importable(loop_sources), base]),
        ["KERNVET_NUMBA_CACHE=$PWD/%s %s" % (quote(loops.path), python_command(warm_cache))],
        outputs = [loops],
        mnemonic = "KernvetLoops",
        progress_message = "Compiling kernvet's inner loops",
    )
    return [
        DefaultInfo(files = depset([package, loops])),
        merge([_importable(package), base, runtime([loops], variables = {"KERNVET_NUMBA_CACHE": location(loops)})]),
    ]

kernvet_package = rule(
    doc = "The package with its bytecode and its numba loops compiled, once for all tests.",
    implementation = _kernvet_package_impl,
    attrs = {
        "runtimes": runtimes_attribute(),
        "srcs": attr.label_list(allow_files = True),
    },
    provides = [RuntimeInfo],
)

def _python_program_impl(ctx):
    arguments = [quote(argument) for argument in ctx.attr.arguments]
    if ctx.file.main:
        arguments.insert(0, '"$runfiles"/' + quote(ctx.file.main.short_path))
    return [launcher(
        ctx,
        runtime_of(ctx.attr.runtimes),
        # `bazel run` names the caller's directory, against which the caller's paths are meant.
        'cd "${BUILD_WORKING_DIRECTORY:-.}"\nexec ' + python_command([]) + " ".join(arguments),
        depset(ctx.files.main, transitive = [files_of(ctx.attr.data)]),
    )]

_PROGRAM_ATTRIBUTES = {
    "arguments": attr.string_list(doc = "Follow `main`, or without one, the interpreter."),
    "data": attr.label_list(allow_files = True),
    "main": attr.label(allow_single_file = [".py"]),
    "runtimes": runtimes_attribute(),
}

python_binary = rule(implementation = _python_program_impl, attrs = _PROGRAM_ATTRIBUTES, executable = True)
python_test = rule(implementation = _python_program_impl, attrs = _PROGRAM_ATTRIBUTES, test = True)

def pytest_folders(name, srcs, data, data_by_folder, runtimes, runtimes_by_folder, shards_by_folder):
    """A pytest target for each top folder of `srcs` that has tests, and NAME_top for those in no folder.

    Args:
      name: the suite of them all.
      srcs: every file of the package.
      data: what any of the tests may read.
      data_by_folder: what only one folder's do.
      runtimes: what they run in.
      runtimes_by_folder: what comes before that for one folder.
      shards_by_folder: how many processes share a slow folder's files.
    """
    tests_by_folder = {}
    for path in srcs:
        base = path.rpartition("/")[2]
        if base.endswith("_test.py") or (base.startswith("test_") and base.endswith(".py")):
            folder = path.partition("/")[0] if "/" in path else name + "_top"
            tests_by_folder.setdefault(folder, []).append(path)
    all_tests = {path: True for paths in tests_by_folder.values() for path in paths}
    helpers = [path for path in srcs if path not in all_tests]
    for folder, paths in tests_by_folder.items():
        python_test(
            name = folder,
            main = Label("//tools:run_pytest.py"),
            arguments = [native.package_name() + "/" + path for path in paths],
            data = paths + helpers + data + data_by_folder.get(folder, []),
            runtimes = runtimes_by_folder.get(folder, []) + runtimes,
            shard_count = min(shards_by_folder[folder], len(paths)) if folder in shards_by_folder else None,
            timeout = "long",
            visibility = ["//rules/tests:__pkg__"],
        )
    native.test_suite(name = name, tests = tests_by_folder.keys())
