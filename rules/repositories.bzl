"""kernvet's pinned tools. Each is a repository of its own, fetched when a target first needs it."""

load("//rules/private:installed_repository.bzl", "conda_repository", "pip_repository")
load("//rules/private:jax_releases.bzl", "PIN_LISTS")
load("//rules/private:local_toolchain.bzl", _local_toolchain = "local_toolchain")
load("//rules/private:providers_repository.bzl", "providers_repository")

local_toolchain = _local_toolchain

# buildifier: disable=unnamed-macro
def kernvet_repositories():
    """Declares a repository for each list of pins in third_party/."""
    providers_repository(name = "kernvet_providers")
    conda_repository(
        "python",
        interpreter = "bin/python3",
        prune = [
            "bin/pip*",
            "bin/wheel",
            "include",
            "lib/python3.*/config-*",
            "lib/python3.*/ensurepip",
            "lib/python3.*/idlelib",
            "lib/python3.*/site-packages/*",
            "lib/python3.*/test",
            "lib/*.a",
            "lib/*tcl*",
            "lib/tk*",
            "share",
            "x86_64-conda*",
        ],
    )
    conda_repository(
        "llvm",
        variables = {"KERNVET_LLVM": "", "NVCC_CCBIN": "bin/clang++"},
        prune = ["x86_64-conda-linux-gnu/sysroot/usr/lib64/locale", "x86_64-conda-linux-gnu/sysroot/usr/share"],
    )
    conda_repository(
        "valgrind",
        variables = {"KERNVET_VALGRIND": "", "VALGRIND_LIB": "libexec/valgrind"},
        prune = ["lib/valgrind/*.a"],
    )
    conda_repository("llama", variables = {"LLAMA_SERVER": "bin/llama-server"})
    conda_repository("actionlint", variables = {"ACTIONLINT": "bin/actionlint"})
    conda_repository("buildifier", variables = {"BUILDIFIER": "bin/buildifier"})

    pip_repository("runtime", prune = ["numba/**/tests", "numpy/**/tests", "scipy/**/tests"])
    pip_repository("cuda", prune = ["nvidia/cu13/bin/nvlink", "nvidia/cu13/lib/libnvvm.*"])
    pip_repository("triton", prune = ["triton/backends/nvidia/lib/cupti*"])
    pip_repository("tune")
    pip_repository("hunt")
    for name in PIN_LISTS:
        pip_repository(name)

    pip_repository("atheris")
    pip_repository("small_model")
    pip_repository("test")
    pip_repository("lint")
    pip_repository("protoc")
