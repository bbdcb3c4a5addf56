"""Runtimes: the files and environment variables that a Python process needs.

Actions and tests share one copy, in the target configuration. Both run on Linux x86-64, and a second copy for the
execution configuration would compile kernvet's loops twice.
"""

RuntimeInfo = provider(
    doc = "Paths are given as locations; see `location`.",
    fields = {
        "files": "depset of File",
        "interpreter": "the location of Python, or None",
        "python_path": "list of locations to import from, the first taking precedence",
        "search_paths": "list of pairs: a variable such as PATH, and a location to add at its end",
        "variables": "dict from an environment variable to a location",
    },
)

def location(file, inside = ""):
    """A path as an action sees it (`path`) and as a test does (`short_path`)."""
    suffix = "/" + inside if inside else ""
    return struct(path = file.path + suffix, short_path = file.short_path + suffix)

def parent_location(file):
    return struct(path = file.dirname, short_path = file.short_path.rpartition("/")[0] or ".")

def runtime(files, interpreter = None, python_path = [], search_paths = [], variables = {}):
    return RuntimeInfo(
        files = depset(files),
        interpreter = interpreter,
        python_path = python_path,
        search_paths = search_paths,
        variables = variables,
    )

def merge(runtimes):
    """Joins runtimes.

    Args:
      runtimes: list of RuntimeInfo. Where they disagree, the earlier wins.

    Returns:
      A RuntimeInfo.
    """
    interpreters = [each.interpreter for each in runtimes if each.interpreter]
    variables = {}
    for each in reversed(runtimes):
        variables.update(each.variables)
    return RuntimeInfo(
        files = depset(transitive = [each.files for each in runtimes]),
        interpreter = interpreters[0] if interpreters else None,
        python_path = {entry.path: entry for each in runtimes for entry in each.python_path}.values(),
        search_paths = {pair: True for each in runtimes for pair in each.search_paths}.keys(),
        variables = variables,
    )

def runtime_of(targets):
    return merge([target[RuntimeInfo] for target in targets])

def _installed_runtime_impl(ctx):
    root = ctx.file.root
    info = runtime(
        files = [root, ctx.file.fingerprint],
        interpreter = location(root, ctx.attr.interpreter) if ctx.attr.interpreter else None,
        python_path = [location(root, inside) for inside in ctx.attr.python_path],
        search_paths = [(name, location(root, inside)) for name, inside in ctx.attr.search_paths.items()],
        variables = {name: location(root, inside) for name, inside in ctx.attr.variables.items()},
    )
    return [info, platform_common.ToolchainInfo(runtime = info)]

installed_runtime = rule(
    doc = """An installed folder, which can serve as a toolchain.

    It is one input, so a sandbox makes one link where it would make thousands. Bazel 7 does not look inside
    a source directory for changes; the fingerprint changes for it.""",
    implementation = _installed_runtime_impl,
    attrs = {
        "fingerprint": attr.label(allow_single_file = True, mandatory = True),
        "interpreter": attr.string(),
        "python_path": attr.string_list(),
        "root": attr.label(allow_single_file = True, mandatory = True),
        "search_paths": attr.string_dict(),
        "variables": attr.string_dict(),
    },
)
