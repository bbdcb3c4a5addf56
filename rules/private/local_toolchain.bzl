"""A repository that offers a folder of this machine as one of kernvet's toolchains."""

_BUILD = """\
load({runtime_bzl}, "installed_runtime")

installed_runtime(name = "runtime", fingerprint = "fingerprint", root = "root", {attributes})

toolchain(name = "toolchain", toolchain = ":runtime", toolchain_type = {type})
"""

# What the folder must hold, and how it is used.
_KINDS = {
    "cuda": ("nvidia/cu13/bin/nvcc", {"python_path": [""]}),
    "llvm": ("bin/clang", {"variables": {"KERNVET_LLVM": "", "NVCC_CCBIN": "bin/clang++"}}),
    "packages": ("numba", {"python_path": [""]}),
    "python": ("bin/python3", {"interpreter": "bin/python3"}),
    "pytorch": ("torch", {"python_path": [""]}),
    "triton": ("triton", {"python_path": [""]}),
    "valgrind": ("bin/valgrind", {"variables": {"KERNVET_VALGRIND": ""}}),
}

def _local_toolchain_impl(ctx):
    folder = ctx.workspace_root.get_child(ctx.attr.path)
    expected, attributes = _KINDS[ctx.attr.kind]
    if not folder.get_child(expected).exists:
        fail("local_toolchain: %s has no %s. Set `path` to the folder that has." % (folder, expected))
    ctx.symlink(folder, "root")
    ctx.file("fingerprint", "\n".join([str(entry) for entry in folder.readdir(watch = "yes")]), executable = False)
    ctx.file("BUILD.bazel", executable = False, content = _BUILD.format(
        attributes = ", ".join(["%s = %r" % pair for pair in attributes.items()]),
        runtime_bzl = repr(str(Label(":runtime.bzl"))),
        type = repr(str(Label("//rules/toolchains:%s_type" % ctx.attr.kind))),
    ))

local_toolchain = repository_rule(
    doc = "Register @NAME//:toolchain to use it in place of the pinned one.",
    implementation = _local_toolchain_impl,
    attrs = {
        "kind": attr.string(mandatory = True, values = _KINDS.keys()),
        "path": attr.string(mandatory = True, doc = "Absolute, or from the workspace's root."),
    },
    local = True,
)
