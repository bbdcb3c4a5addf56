"""What `deps` takes from py_library, cc_library and cuda_library targets, and from plain files."""

load(":launch.bzl", "files_of")

ProviderKeysInfo = provider(doc = "The providers by which one language's libraries are known.", fields = ["keys"])

_AttributesInfo = provider(
    doc = "Depsets of what libraries say in their attributes, but in no provider that can be loaded.",
    fields = ["device_defines", "device_srcs", "linkopts", "srcs"],
)

# kernvet brings the CUDA toolkit and these packages itself. A folder that holds one of these files is a second copy.
_SECOND_COPIES = ["cuda_runtime.h", "crt/host_config.h", "nv/target"] + [
    package + "/__init__.py"
    for package in ("jax", "jaxlib", "ml_dtypes", "numpy", "scipy", "triton")
]
_COMPILED = ["c", "cc", "cpp", "cxx", "C"]

def _attributes_impl(_, ctx):
    given = ctx.rule.attr
    below = [dep[_AttributesInfo] for dep in getattr(given, "deps", []) if _AttributesInfo in dep]
    own = {
        "device_defines": getattr(given, "defines", []) if ctx.rule.kind.startswith("cuda_") else [],
        "device_srcs": [file for file in getattr(ctx.rule.files, "srcs", []) if file.extension == "cu"],
        "linkopts": [tuple(getattr(given, "linkopts", []))],  # Whole, since a depset would drop a repeated word.
        "srcs": [file for file in getattr(ctx.rule.files, "srcs", []) if file.extension in _COMPILED],
    }
    return [_AttributesInfo(**{key: depset(own[key], transitive = [getattr(each, key) for each in below]) for key in own})]

_attributes = aspect(implementation = _attributes_impl, attr_aspects = ["deps"])

# Of every rule that builds a user's sources with libraries.
SOURCE_ATTRIBUTES = {
    "copts": attr.string_list(),
    "data": attr.label_list(allow_files = True),
    "declaration": attr.string(doc = "As JSON, the attributes that are settled at load time."),
    "defines": attr.string_list(),
    "deps": attr.label_list(allow_files = True, aspects = [_attributes]),
    "hdrs": attr.label_list(allow_files = True),
    "includes": attr.string_list(),
    "library_keys": attr.label(providers = [ProviderKeysInfo], doc = "Left out if `deps` names only files."),
}

def library_keys(deps, is_python = False):
    """The value of the attribute `library_keys`."""
    if type(deps) != "select" and all([is_python and str(dep).endswith(".py") for dep in deps]):
        return None
    return Label("@kernvet_providers//" + ("python" if is_python else "cc"))

def _with_providers(ctx):
    """Each target of `deps`, with its CcInfo or PyInfo, or None."""
    keys = ctx.attr.library_keys[ProviderKeysInfo].keys if ctx.attr.library_keys else []
    return [(dep, ([dep[key] for key in keys if key in dep] + [None])[0]) for dep in ctx.attr.deps]

def _without_second_copies(folders, files, spelling):
    """`spelling` is the attribute of a file that spells paths as `folders` does."""
    paths = {getattr(file, spelling): True for file in files if file.owner.workspace_name}
    copies = tuple([folder + "/" for folder in folders if any([folder + "/" + name in paths for name in _SECOND_COPIES])])
    return (
        [folder for folder in folders if not (folder + "/").startswith(copies)],
        [file for file in files if not getattr(file, spelling).startswith(copies)],
    )

def python_libraries(ctx):
    """Gathers `deps` for a kernel in Python.

    Args:
      ctx: of a rule with SOURCE_ATTRIBUTES.

    Returns:
      A struct with lists of `files`, and of `folders` to import from, as a test sees them.
    """
    infos = [info for _, info in _with_providers(ctx) if info]
    files = depset(transitive = [files_of(ctx.attr.deps)] + [info.transitive_sources for info in infos]).to_list()
    folders = []
    for path in depset(transitive = [info.imports for info in infos]).to_list():
        repository, _, inside = path.partition("/")
        folders.append((inside or ".") if repository == ctx.workspace_name else "../" + path)
    folders, files = _without_second_copies(folders, files, "short_path")
    return struct(files = files, folders = folders)

def compiled_libraries(ctx):
    """Gathers `deps` for code in C, C++ or CUDA. Nothing of the libraries is built but their generated sources.

    Args:
      ctx: of a rule with SOURCE_ATTRIBUTES.

    Returns:
      A struct with lists of `headers`, `folders` as an action sees them, `defines`, `srcs`, `device_srcs` and `linkopts`.
    """
    contexts = []
    for dep, info in _with_providers(ctx):
        if not info:
            fail("`deps` takes cc_library and cuda_library targets, and %s is neither. List plain headers in `hdrs`." % dep.label)
        contexts.append(info.compilation_context)
    below = [dep[_AttributesInfo] for dep in ctx.attr.deps]
    kinds = ["quote_includes", "includes", "system_includes", "external_includes"]
    folders, headers = _without_second_copies(_joined(contexts, kinds), _joined(contexts, ["headers"]), "path")
    return struct(
        defines = depset(_joined(contexts, ["defines"]) + _joined(below, ["device_defines"])).to_list(),
        device_srcs = _joined(below, ["device_srcs"]),
        folders = folders,
        headers = headers,
        linkopts = [word for words in _joined(below, ["linkopts"]) for word in words],
        srcs = _joined(below, ["srcs"]),
    )

def _joined(infos, fields):
    return depset(transitive = [getattr(info, field, depset()) for field in fields for info in infos]).to_list()
