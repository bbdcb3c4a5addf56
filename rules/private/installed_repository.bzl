"""A repository that holds a conda environment or a set of Python packages, in the folder `root`."""

_BUILD = """\
load({runtime_bzl}, "installed_runtime")

installed_runtime(
    name = "runtime",
    fingerprint = "fingerprint",
    interpreter = {interpreter},
    python_path = {python_path},
    root = "root",
    search_paths = {search_paths},
    variables = {variables},
    visibility = ["//visibility:public"],
)
"""

def _installed_repository_impl(ctx):
    # Asking for a path may restart this function, so all of that comes before the work.
    for script in ctx.attr._scripts + [ctx.attr.pins]:
        ctx.watch(script)
    arguments = [ctx.path(ctx.attr._scripts[0]), "--pins", ctx.path(ctx.attr.pins)]
    if ctx.attr.python:
        ctx.watch(ctx.attr.python)
        arguments += ["--python", ctx.path(ctx.attr.python).dirname.get_child("root/bin/python3")]
    arguments += ["--move=%s=%s" % pair for pair in ctx.attr.moves.items()]
    arguments += ["--prune=" + pattern for pattern in ctx.attr.prune]

    python = ctx.which("python3")
    if not python:
        fail("kernvet installs its tools with python3, which is not on PATH. Install Python 3.11 or newer.")
    ctx.report_progress("Installing the packages in third_party/%s (once)" % ctx.attr.pins.name)
    result = ctx.execute([python, "-B", "-E"] + arguments, timeout = 3600)
    if result.return_code != 0:
        fail("\n".join(["Could not install %s:" % ctx.attr.pins.name] + result.stderr.splitlines()[-20:]))
    ctx.file("BUILD.bazel", executable = False, content = _BUILD.format(
        runtime_bzl = repr(str(Label(":runtime.bzl"))),
        interpreter = repr(ctx.attr.interpreter),
        python_path = repr(ctx.attr.python_path),
        search_paths = repr(ctx.attr.search_paths),
        variables = repr(ctx.attr.variables),
    ))

    # Lets Bazel 9 share one copy between all checkouts.
    return ctx.repo_metadata(reproducible = True) if hasattr(ctx, "repo_metadata") else None

_installed_repository = repository_rule(
    implementation = _installed_repository_impl,
    attrs = {
        "interpreter": attr.string(doc = "The path of Python, if this is its environment."),
        "moves": attr.string_dict(doc = "From a pattern of files to the folder that takes them. In order, before `prune`."),
        "pins": attr.label(mandatory = True),
        "prune": attr.string_list(doc = "Patterns of files to leave out."),
        "python": attr.label(doc = "For Python packages: the fingerprint of the environment that will import them."),
        "python_path": attr.string_list(doc = "The folders inside to import from."),
        "search_paths": attr.string_dict(doc = "Variables such as PATH, each with a folder inside to add to it."),
        "variables": attr.string_dict(doc = "Environment variables, each naming a path inside."),
        "_scripts": attr.label_list(default = [":install/repository.py", ":install/conda.py"]),
    },
)

def conda_repository(name, **attributes):
    """Declares @kernvet_NAME from third_party/conda/NAME.txt."""
    _installed_repository(name = "kernvet_" + name, pins = Label("//third_party:conda/%s.txt" % name), **attributes)

def pip_repository_name(name):
    return "kernvet_pip_" + name.replace("/", "_").replace(".", "_")

def pip_repository(name, **attributes):
    """Declares @kernvet_pip_NAME from third_party/pip/NAME.txt."""
    _installed_repository(
        name = pip_repository_name(name),
        pins = Label("//third_party:pip/%s.txt" % name),
        python = "@kernvet_python//:fingerprint",
        python_path = [""],
        **attributes
    )
