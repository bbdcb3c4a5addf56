"""Asserts on what the rules made: the spec, the actions, the repositories used, and the targets."""

load("//rules/private:kernel.bzl", "KernelInfo")
load("//rules/private:virtual_gpu.bzl", "SourcesInfo")
load(":check_test.bzl", "check_test", "differs", "report")

_ActionsInfo = provider(doc = "A target's own actions.", fields = ["actions"])
_actions_aspect = aspect(implementation = lambda target, _: [_ActionsInfo(actions = target.actions)])

def _repositories(files):
    names = [file.owner.workspace_name.rpartition("kernvet_")[2] for file in files.to_list()]
    return sorted({name: True for name in names if name})

def _spec_failures(ctx, spec):
    return {"spec." + field: differs(spec.get(field), value) for field, value in json.decode(ctx.attr.spec).items()}

def _runfiles_failures(ctx):
    return {
        "repositories of " + test.label.name: differs(_repositories(test[DefaultInfo].default_runfiles.files), wanted.split(" "))
        for test, wanted in ctx.attr.tests.items()
    }

_EXPECTED = {
    "spec": attr.string(default = "{}", doc = "As JSON, some fields of the spec."),
    "tests": attr.label_keyed_string_dict(doc = "The repositories in each test's runfiles, between spaces."),
}

def _kernel_analysis_test_impl(ctx):
    compiles = [action for action in ctx.attr.kernel[_ActionsInfo].actions if action.mnemonic == "KernvetCompile"]
    failures = _spec_failures(ctx, ctx.attr.kernel[KernelInfo].spec)
    failures["repositories of the compile action"] = differs(
        [_repositories(action.inputs) for action in compiles],
        [ctx.attr.compiles_with] if ctx.attr.compiles_with else [],
    )
    return [report(ctx, failures | _runfiles_failures(ctx))]

kernel_analysis_test = rule(
    implementation = _kernel_analysis_test_impl,
    attrs = _EXPECTED | {
        "compiles_with": attr.string_list(doc = "Repositories, without `kernvet_`. None means no compile action."),
        "kernel": attr.label(aspects = [_actions_aspect], providers = [KernelInfo]),
    },
    test = True,
)

virtual_gpu_analysis_test = rule(
    implementation = lambda ctx: [report(ctx, _spec_failures(ctx, ctx.attr.sources[SourcesInfo].spec) | _runfiles_failures(ctx))],
    attrs = _EXPECTED | {"sources": attr.label(providers = [SourcesInfo])},
    test = True,
)

def targets_test(name, expected, skipped):
    """Checks the targets declared above it in the package.

    Args:
      name: of the test.
      expected: from a kernel's name to the suffixes of its targets, between spaces.
      skipped: the tests on x86 that Bazel must report as SKIPPED.
    """
    targets = native.existing_rules()
    failures = {
        kernel: differs([target[len(kernel) + 1:] for target in sorted(targets) if target.startswith(kernel + ".")], suffixes.split(" "))
        for kernel, suffixes in expected.items()
    }
    conditional = [each for each in sorted(targets) if targets[each].get("target_compatible_with")]
    on_devices = [each for each in sorted(targets) if targets[each]["kind"] in ("kernvet_gpu_test", "kernvet_tpu_test")]
    failures["skipped"] = differs(conditional, sorted(on_devices + skipped))
    failures["device tests are never cached"] = differs([each for each in on_devices if "external" not in targets[each]["tags"]], [])
    check_test(name = name, size = "small", failures = failures)
