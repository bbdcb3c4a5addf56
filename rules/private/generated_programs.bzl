"""xla_fuzz_test: XLA against kernvet's interpreter, on generated programs."""

load("//rules/private/checks:attributes.bzl", "TARGET_ATTRIBUTES", "as_list", "pick")
load("//rules/private/checks:declaration.bzl", "checked")
load("//rules/private/checks:expectations.bzl", "covers")
load(":jax_releases.bzl", "jax_runtimes")
load(":launch.bzl", "runtimes_attribute")
load(":macros.bzl", "list_attributes")
load(":routing.bzl", "SubjectInfo", "routed_test", "suite")
load(":runtime.bzl", "runtime_of")

_PROGRAMS_BY_DEFAULT = 200

# Bazel's limits, less the time in which findings are shrunk and reported.
_TIMEOUTS = [(240, "moderate"), (840, "long")]

def _campaign_impl(ctx):
    spec = ctx.actions.declare_file(ctx.label.name + ".json")
    fields = json.decode(ctx.attr.declaration) | {"corpus": [file.short_path for file in ctx.files.corpus]}
    ctx.actions.write(spec, json.encode_indent(fields, indent = "  ") + "\n")
    return [SubjectInfo(
        arguments = ["-m", "kernvet.cli.bazel_generate", "--spec=" + spec.short_path],
        files = depset([spec] + ctx.files.corpus),
        runtime = runtime_of(ctx.attr.runtimes),
    )]

campaign = rule(
    implementation = _campaign_impl,
    attrs = {
        "corpus": attr.label_list(allow_files = True),
        "declaration": attr.string(doc = "As JSON, the attributes that are settled at load time."),
        "runtimes": runtimes_attribute(),
    },
)

def xla_fuzz_test(name, **attributes):
    """One test, or with several `jaxlib` or `executors`, a suite of one for each.

    Args:
      name: of the test or the suite.
      **attributes: see docs/rules.md.
    """
    given = checked("xla_fuzz_test", name, attributes)
    settled = pick(given, ["programs", "seconds", "seed", "known_findings", "allow_unknown", "strict"])
    settled |= list_attributes(given, ["ops"])
    if "seconds" not in given:
        settled.setdefault("programs", _PROGRAMS_BY_DEFAULT)
    elif "timeout" not in given:
        given["timeout"] = ([word for limit, word in _TIMEOUTS if given["seconds"] <= limit] + ["eternal"])[0]
    releases, executors = as_list(given.get("jaxlib", [None])), as_list(given.get("executors", ["x86"]))
    tests = []
    for release in releases:
        stem = "%s.jaxlib_%s" % (name, release) if len(releases) > 1 else name
        campaign(
            name = stem + ".campaign",
            declaration = json.encode(settled),
            runtimes = jax_runtimes(release) + [Label("//py:package")],
            **(pick(given, TARGET_ATTRIBUTES) | list_attributes(given, ["corpus"]) | {"tags": ["manual"]})
        )
        for executor in executors:
            tests.append("%s.fuzz_%s" % (stem, executor) if len(executors) > 1 else stem)
            routed_test(
                name = tests[-1],
                given = given,
                check = "fuzz",
                machine = executor,
                skipped = any([covers(key, "fuzz_" + executor) for key in given.get("skip", {})]),
                subject = stem + ".campaign",
                arguments = ["--executor=" + executor],
                runtimes = [] if executor == "x86" else jax_runtimes(release, executor),
            )
    if len(tests) > 1:
        suite(name, tests, given)
