"""The virtual GPU's native libraries, built once for all tests."""

load(":launch.bzl", "python_command", "run_in", "runtimes_attribute")
load(":runtime.bzl", "RuntimeInfo", "location", "merge", "runtime", "runtime_of")

def _with_host_tools(base):
    """So that the machine needs no compiler of its own."""
    llvm = base.variables["KERNVET_LLVM"]
    inside = lambda folder: struct(path = llvm.path + "/" + folder, short_path = llvm.short_path + "/" + folder)
    tools = runtime([], search_paths = [("PATH", inside("bin"))], variables = {"CXX": base.variables["NVCC_CCBIN"]})
    return merge([base, tools])

def _virtual_gpu_runtime_impl(ctx):
    base = _with_host_tools(runtime_of(ctx.attr.runtimes))
    built = ctx.actions.declare_file(ctx.attr.out)
    run_in(
        ctx,
        base,
        [python_command(["-m", "kernvet.cli.bazel_native", ctx.label.name, built.path])],
        outputs = [built],
        mnemonic = "KernvetNative",
        progress_message = "Building the virtual GPU's libraries for " + ctx.label.name,
    )
    return [DefaultInfo(files = depset([built])), merge([base, runtime([built], variables = {ctx.attr.variable: location(built)})])]

virtual_gpu_runtime = rule(
    doc = "Adds to `runtimes` the part of the virtual GPU that the target is named after.",
    implementation = _virtual_gpu_runtime_impl,
    attrs = {
        "out": attr.string(mandatory = True),
        "runtimes": runtimes_attribute(),
        "variable": attr.string(mandatory = True, doc = "By which kernvet finds `out`."),
    },
    provides = [RuntimeInfo],
)
