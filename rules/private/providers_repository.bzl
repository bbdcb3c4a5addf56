"""@kernvet_providers, whose targets hand over the providers of rules_cc and rules_python.

If the rules loaded those themselves, every workspace would fetch both. This way only one that names a library does.
"""

_KEYS = """\
load("{bzl}", Loaded = "{provider}")
load("{libraries_bzl}", "ProviderKeysInfo")

keys = rule(implementation = lambda _: [ProviderKeysInfo(keys = [Loaded, {built_in}])])
"""

_BUILD = """\
load(":keys.bzl", "keys")

keys(name = "{name}", visibility = ["//visibility:public"])
"""

def _providers_repository_impl(ctx):
    # It has both providers built in, and comes with a rules_cc that is older than cc_info.bzl.
    is_bazel_7 = native.bazel_version.startswith("7.")
    for name, bzl, provider in [
        ("cc", "@rules_cc//cc:defs.bzl" if is_bazel_7 else "@rules_cc//cc/common:cc_info.bzl", "CcInfo"),
        ("python", "@rules_python//python:py_info.bzl", "PyInfo"),
    ]:
        keys = _KEYS.format(bzl = bzl, provider = provider, built_in = provider if is_bazel_7 else "", libraries_bzl = Label(":libraries.bzl"))
        ctx.file(name + "/keys.bzl", keys, executable = False)
        ctx.file(name + "/BUILD.bazel", _BUILD.format(name = name), executable = False)

providers_repository = repository_rule(implementation = _providers_repository_impl, local = True)
