"""The targets around the docs' examples. They depend on an example, but on none of its files, so nothing is built."""

load("//rules:defs.bzl", "jax_kernel")
load(":check_test.bzl", "report")

_ListingInfo = provider(doc = "Targets that were analysed.", fields = ["labels"])

def _labels(targets):
    return [label for each in targets for label in (each[_ListingInfo].labels if _ListingInfo in each else [each.label])]

listing = rule(
    implementation = lambda ctx: [_ListingInfo(labels = _labels(ctx.attr.targets))],
    attrs = {"targets": attr.label_list(allow_empty = False)},
)

def analysed(name):
    """Lists the targets above it, but for those that Bazel would skip."""
    declared = native.existing_rules().items()
    targets = [target for target, about in declared if about["kind"] != "test_suite" and not about.get("target_compatible_with")]
    listing(name = name, targets = targets, testonly = True, visibility = ["//visibility:public"])

def stand_in(name):
    """For a kernel that an example names and does not declare."""
    native.genrule(name = name + "_source", outs = [name + "_stand_in.py"], cmd = "touch $@")
    jax_kernel(name = name, src = name + "_source", entry = name)

examples_test = rule(
    implementation = lambda ctx: [report(ctx, {label.package: "" for label in _labels([ctx.attr.examples])})],
    attrs = {
        "examples": attr.label(providers = [_ListingInfo]),
        "pages": attr.label(doc = "Only so that presubmit sees what affects the test."),
    },
    test = True,
)
