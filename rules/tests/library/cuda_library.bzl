"""Like rules_cuda's rule, it keeps `defines` out of its CcInfo."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

cuda_library = rule(
    implementation = lambda ctx: [ctx.attr.deps[0][CcInfo]],
    attrs = {"defines": attr.string_list(), "deps": attr.label_list(providers = [CcInfo]), "srcs": attr.label_list(allow_files = True)},
)
