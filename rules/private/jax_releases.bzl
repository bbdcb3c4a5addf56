"""The pinned releases of jax, and their plugins for devices."""

load(":installed_repository.bzl", "pip_repository_name")

# The release in third_party/pip/runtime.txt.
DEFAULT_RELEASE = "0.12.1"
RELEASES = ["0.10.2", "0.11.0", "0.11.1", "0.11.2", "0.12.0", DEFAULT_RELEASE]
RELEASES_WITH_PLUGINS = ["0.10.2", DEFAULT_RELEASE]

PIN_LISTS = ["jax/cpu_" + release for release in RELEASES if release != DEFAULT_RELEASE] + [
    "jax/%s_%s" % (device, release)
    for device in ("gpu", "gpu_compiler", "tpu")
    for release in RELEASES_WITH_PLUGINS
]

def jax_runtimes(release, device = "cpu"):
    """What to put before the default packages: a release (None for the default), or a plugin for it."""
    name = "jax/%s_%s" % (device, release or DEFAULT_RELEASE)
    return [Label("@%s//:runtime" % pip_repository_name(name))] if name in PIN_LISTS else []
