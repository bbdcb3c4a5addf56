"""The module extension that declares kernvet's pinned tools."""

load(":repositories.bzl", "kernvet_repositories")

def _packages_impl(module_ctx):
    kernvet_repositories()
    return module_ctx.extension_metadata(reproducible = True)

packages = module_extension(implementation = _packages_impl)
