"""kernvet's pinned tools. Each is a repository of its own, fetched when a target first needs it."""

load("//rules/private:installed_repository.bzl", "conda_repository", "pip_repository")
load("//rules/private:jax_releases.bzl", "PIN_LISTS")
load("//rules/private:local_toolchain.bzl", _local_toolchain = "local_toolchain")
load("//rules/private:providers_repository.bzl", "providers_repository")

local_toolchain = _local_toolchain

def _pytorch_repository():
    """conda's PyTorch, less the Python and the numpy that come with it."""

    # As deep as lib/python3.12/site-packages, since PyTorch finds its libraries by relative paths.
    packages = "lib/python/site-packages"
    headers = ["ATen", "c10", "caffe2", "fmt", "pybind11", "sleef.h", "torch"]
    conda_repository(
        "pytorch",
        moves = {"lib/python3.12/site-packages": "lib/python"} |
                # Where a wheel has them.
                {"include/" + name: packages + "/torch/include" for name in headers} |
                # It needs a newer C++ library than the machine's, which numpy would otherwise have loaded first.
                {"lib/libgcc_s.so.*": "lib/cxx", "lib/libstdc++.so.*": "lib/cxx"},
        prune = [
            "bin/[!nt]*",
            "include",
            "lib/*.a",
            "lib/*.bak",
            "lib/*tcl*",
            "lib/libompd.so",
            "lib/libpython*",
            "lib/python3*",
            "lib/tk*",
            "share",
            "x86_64-conda*",
        ] + [packages + "/" + name for name in ("networkx/**/tests", "numpy*", "pip*", "sympy/**/tests")],
        python = "@kernvet_python//:fingerprint",
        python_path = [packages],
        search_paths = {"LD_LIBRARY_PATH": "lib/cxx", "PATH": "bin"},
    )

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
            "include/[!p]*",  # Extensions need Python's own headers.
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
    _pytorch_repository()
    conda_repository("llama", variables = {"LLAMA_SERVER": "bin/llama-server"})
    conda_repository("make", prune = ["bin/[!cm]*", "bin/ccmake", "bin/cpack", "doc", "include"], search_paths = {"PATH": "bin"})
    conda_repository("actionlint", variables = {"ACTIONLINT": "bin/actionlint"})
    conda_repository("buildifier", variables = {"BUILDIFIER": "bin/buildifier"})

    pip_repository("runtime", prune = ["numba/**/tests", "numpy/**/tests", "scipy/**/tests"])
    pip_repository("cuda", prune = ["nvidia/cu13/lib/libnvvm.*"])
    pip_repository("nvrtc", prune = ["nvidia/cu13/lib/*.alt.*", "nvidia/cu13/lib/*.a"])
    pip_repository("triton", prune = ["triton/backends/nvidia/lib/cupti*"])
    pip_repository("pytest")
    pip_repository("tune")
    pip_repository("hunt")
    for name in PIN_LISTS:
        pip_repository(name)

    pip_repository("atheris")
    pip_repository("small_model")
    pip_repository("test")
    pip_repository("lint")
    pip_repository("protoc")
