"""Makes a package of each Starlark example in the docs, so that Bazel loads and analyses it."""

_MACROS = "cc_kernel cuda_kernel hlo_module jax_kernel kernel_sequence layout_binary layout_test ptx_kernel torch_kernel triton_kernel virtual_gpu_test xla_fuzz_test"
_LOAD_MACROS = 'load("@rules_kernvet//rules:defs.bzl", "%s")\n' % '", "'.join(_MACROS.split(" "))
_LOAD_HELPERS = 'load("@rules_kernvet//rules/tests:documented_targets.bzl", "analysed", "listing", "stand_in")\n'
_SUFFIXES = ("c", "cc", "cu", "cuh", "h", "hlo", "json", "npz", "ptx", "py", "txt")

def _blocks(text):
    """Those for a BUILD file. tools/check_consumer runs those for MODULE.bazel."""
    blocks = [part.partition("```")[0] for part in text.split("```starlark\n")[1:]]
    return [block for block in blocks if "bazel_dep(" not in block and "use_repo_rule(" not in block]

def _write_package(ctx, package, block):
    if " = " in block.partition("\n")[0].partition("(")[0]:  # Only some attributes.
        block = 'hlo_module(\nname = "example",\nsrc = "example.hlo",\n%s)\n' % block
    block = block.replace('load("//', 'load("@rules_kernvet//')
    words = {word: True for word in block.split('"')[1::2]}
    files = [word.replace("*", "any") for word in words if word.rpartition(".")[2] in _SUFFIXES and not word.count(" ") + word.count(":")]
    for file in files:
        ctx.file(package + "/" + file)
    undeclared = [word[1:] for word in words if word.startswith(":") and 'name = "%s"' % word[1:] not in block]
    ctx.file(package + "/BUILD.bazel", "".join([
        _LOAD_HELPERS,
        "" if "rules:defs.bzl" in block else _LOAD_MACROS,
        block,
    ] + ['stand_in(name = "%s")\n' % name for name in undeclared] + ['analysed(name = "analysed")\n']))

def _documented_examples_impl(ctx):
    pages = [ctx.workspace_root.get_child("README.md")] + ctx.workspace_root.get_child("docs").readdir(watch = "yes")
    packages = []
    for page in [page for page in pages if page.basename.endswith(".md")]:
        for number, block in enumerate(_blocks(ctx.read(page, watch = "yes")), 1):
            packages.append("%s/example_%d" % (page.basename, number))
            _write_package(ctx, packages[-1], block)
    examples = ["//%s:analysed" % package for package in packages]
    ctx.file("BUILD.bazel", _LOAD_HELPERS + 'listing(name = "all_examples", targets = %r, testonly = True, visibility = ["//visibility:public"])\n' % examples)

documented_examples = repository_rule(implementation = _documented_examples_impl, local = True)
