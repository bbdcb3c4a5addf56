"""The test rules, and where each runs. A device test is SKIPPED until a flag turns its executor on."""

load("//rules/private/checks:attributes.bzl", "TEST_ATTRIBUTES", "pick")
load(":launch.bzl", "launcher", "python_command", "runtimes_attribute")
load(":runtime.bzl", "merge", "runtime_of")

SubjectInfo = provider(
    doc = "Something that tests can check.",
    fields = {
        "arguments": "Python's, up to those that say which check",
        "files": "depset of what it reads",
        "runtime": "RuntimeInfo",
    },
)

_SKIPPED = Label("//rules:skipped")
_DEVICE_VARIABLES = {"gpu": ["CUDA_VISIBLE_DEVICES"], "tpu": ["TPU_VISIBLE_CHIPS"]}

# Bazel knows neither the device nor its driver, so it must not reuse a result. Local tests take turns on the device.
_DEVICE_TAGS = ["external", "exclusive-if-local"]

_switch = rule(implementation = lambda _: [], build_setting = config.bool(flag = True))

def device_executor(name):
    """Declares the flag NAME, which turns its tests on, and the constraint has_NAME, for platforms that run them.

    Args:
      name: of the executor.
    """
    _switch(name = name, build_setting_default = False)
    native.config_setting(name = name + "_is_on", flag_values = {name: "true"})
    native.constraint_setting(name = name + "_presence")
    native.constraint_value(name = "has_" + name, constraint_setting = name + "_presence")

def _granted_cores(tags):
    """Bazel reserves them for a test, but does not tell it."""
    counts = [tag.rpartition(":")[2] for tag in tags if tag.rpartition(":")[0] in ("cpu", "resources:cpu")]
    return {"KERNVET_CORES": count for count in counts if count.isdigit() and int(count)}

def _test_impl(ctx):
    subject = ctx.attr.subject[SubjectInfo]
    label = str(ctx.label) if ctx.label.workspace_name else str(ctx.label).lstrip("@")
    command = python_command(subject.arguments + ctx.attr.arguments + ["--label=" + label])
    return [
        launcher(ctx, merge([subject.runtime, runtime_of(ctx.attr.runtimes)]), "exec " + command, subject.files),
        RunEnvironmentInfo(environment = _granted_cores(ctx.attr.tags) | ctx.attr.env, inherited_environment = ctx.attr.env_inherit),
    ]

def _test_rule(device = None):
    # Only the rule's own `test` group routes on every Bazel: 9 ignores a target's exec_compatible_with for tests.
    needs = [Label("@platforms//cpu:x86_64")] + ([Label("//rules/executors:has_" + device)] if device else [])
    return rule(
        implementation = _test_impl,
        attrs = {
            "arguments": attr.string_list(),
            "data": attr.label_list(allow_files = True, doc = "Only so that `args` may name the subject's."),
            "env": attr.string_dict(),
            "env_inherit": attr.string_list(),
            "runtimes": runtimes_attribute(doc = "What this check needs beyond the subject's own."),
            "subject": attr.label(mandatory = True, providers = [SubjectInfo]),
        },
        exec_groups = {"test": exec_group(exec_compatible_with = [str(label) for label in needs])},
        test = True,
    )

kernvet_test = _test_rule()
kernvet_gpu_test = _test_rule("gpu")
kernvet_tpu_test = _test_rule("tpu")

_RULES = {"gpu": kernvet_gpu_test, "tpu": kernvet_tpu_test, "x86": kernvet_test}

def routed_test(name, given, check, machine, skipped = False, **attributes):
    """Declares one test.

    Args:
      name: of the test.
      given: the macro's attributes, of which Bazel's own are passed on.
      check: its tag.
      machine: x86, gpu or tpu.
      skipped: whether it is always SKIPPED.
      **attributes: subject, arguments, runtimes, args and data.
    """
    attributes |= pick(given, TEST_ATTRIBUTES)
    attributes.pop("testonly", None)
    tags = list(given.get("tags", [])) + [check, machine]
    requires = [_SKIPPED] if skipped else []
    if machine != "x86":
        tags += _DEVICE_TAGS
        attributes["env_inherit"] = given.get("env_inherit", []) + _DEVICE_VARIABLES[machine]
        requires = requires or select({Label("//rules/executors:%s_is_on" % machine): [], "//conditions:default": [_SKIPPED]})
    attributes["target_compatible_with"] = given.get("target_compatible_with", []) + requires
    _RULES[machine](name = name, **(attributes | {"tags": {tag: True for tag in tags}.keys()}))

def suite(name, tests, given):
    # On a suite, any tag but `manual` would filter its tests.
    tags = [tag for tag in given.get("tags", []) if tag == "manual"]
    native.test_suite(name = name, tests = tests, tags = tags, **pick(given, ["visibility", "deprecation"]))
