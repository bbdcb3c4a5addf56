"""Toolchains that are fetched only for the targets that use them.

A rule fetches every toolchain that it lists, even an optional one. So each type has a small rule of its own,
and other rules depend on the targets of just those that they need.
"""

def _resolver(name):
    toolchain_type = Label("//rules/toolchains:%s_type" % name)
    return rule(
        implementation = lambda ctx: [ctx.toolchains[toolchain_type].runtime],
        toolchains = [toolchain_type],
    )

_cuda = _resolver("cuda")
_llvm = _resolver("llvm")
_packages = _resolver("packages")
_python = _resolver("python")
_pytorch = _resolver("pytorch")
_triton = _resolver("triton")
_valgrind = _resolver("valgrind")

_RESOLVERS = {
    "cuda": _cuda,
    "llvm": _llvm,
    "packages": _packages,
    "python": _python,
    "pytorch": _pytorch,
    "triton": _triton,
    "valgrind": _valgrind,
}

def toolchains(names):
    return [Label("//rules/toolchains:" + name) for name in names]

def pinned_toolchain(name, runtime):
    """Declares the type NAME_type, its default toolchain, and NAME, which is whichever toolchain Bazel chose."""
    native.toolchain_type(name = name + "_type")
    native.toolchain(
        name = name + "_pinned",
        exec_compatible_with = [Label("@platforms//cpu:x86_64"), Label("@platforms//os:linux")],
        toolchain = runtime,
        toolchain_type = name + "_type",
    )
    _RESOLVERS[name](name = name, tags = ["manual"])
