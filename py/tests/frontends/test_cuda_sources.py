"""CUDA files as people write them: host code, libraries, templates and macros around the kernel."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import kernvet
from kernvet.api.driver import replay
from kernvet.frontends.cuda import markers
from kernvet.frontends.cuda.build import Build
from kernvet.spec.settings import Settings
from kernvet.support import workers

X = np.arange(32, dtype=np.float32) - 8
KERNEL = "__global__ void k(float *y, const float *x) { float v = x[threadIdx.x]; y[threadIdx.x] = %s; }\n"


def declare(folder, source, entry="k", name="k.cu", **attributes):
    (folder / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    args = attributes.pop("args", ["y: out f32[32]", "x: in f32[32]"])
    return kernvet.cuda_kernel(src=folder / name, entry=entry, args=args, grid=[1], block=[32], **attributes)


def result(folder, source, entry="k", **attributes):
    return kernvet.run(declare(folder, source, entry, **attributes), {"x": X})["y"]


HOST_PROGRAM = """
#include <chrono>
#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <iostream>
#include <strings.h>
#include <vector>
using namespace std;
#define CHECK(call) do { if ((call) != cudaSuccess) exit(1); } while (0)
typedef __nv_bfloat16 Short;
static vector<float> v{1, 2};  // The kernel has a variable of the same name.
struct Timer { chrono::time_point<chrono::steady_clock> start; Timer() { cout << "}"; } };
ostream &operator<<(ostream &out, const Timer &) { return out << '{'; }
%s
template <class T> void launch(T *y) { k<<<1, 32>>>(y, y); }
template void launch<float>(float *);
int main() { CHECK(cudaDeviceSynchronize()); }
"""


def test_a_whole_program(tmp_path):
    np.testing.assert_array_equal(result(tmp_path, HOST_PROGRAM % (KERNEL % "2 * float(Short(v))")), 2 * X)


DOUBLING = {
    "constexpr function": ("constexpr int two() { return 2; }", "two() * v"),
    "specialization that calls the standard library": (
        "#include <numeric>\ntemplate <class T> constexpr int n() { return 1; }\n"
        "template <> constexpr int n<float>() { return std::gcd(6, 4); }",
        "n<float>() * v",
    ),
    "marked lambda": ("", "[] __device__(float a) { return 2 * a; }(v)"),
    "function pointer": (
        "typedef float (*Op)(float);\n__device__ float f(float x) { return 2 * x; }\n__device__ Op op = f;",
        "op(v)",
    ),
    "nvcc's and the host's macros": (
        "#if defined(__NVCC__) && __GNUC__ && !defined(__CUDACC_RTC__)\n#define N 2\n#else\n#define N 1\n#endif",
        "N * v",
    ),
    "the host's integer types": (
        "#include <cstdint>\n#include <type_traits>",
        "std::is_same_v<int64_t, long> ? 2 * v : 0",
    ),
    "128-bit integers": ("__device__ int high(unsigned __int128 n) { return n >> 64; }", "high(__int128{2} << 64) * v"),
    "a brace in another kernel's asm": (
        '__global__ void other() { asm volatile("{\\n.reg .b32 t;\\n}\\n"); }',
        "2 * v",
    ),
}


@pytest.mark.parametrize(("before", "value"), DOUBLING.values(), ids=DOUBLING)
def test_the_file_means_what_it_does_to_nvcc(tmp_path, before, value):
    np.testing.assert_array_equal(result(tmp_path, f"{before}\n{KERNEL % value}"), 2 * X)


TEMPLATE = """
#include <cuda/std/type_traits>
namespace ops { namespace {
template <class T, int N = (1 << 1)> __global__ void __launch_bounds__(32) scale(T *y, const T *x) {
  y[threadIdx.x] = N * x[threadIdx.x];
}
static __global__ void negate(float *y, const float *x) { y[threadIdx.x] = -x[threadIdx.x]; }
} }
template <int N> __global__ void times(float *y, const float *x) { y[threadIdx.x] = N * x[threadIdx.x]; }
template <int N> __global__ void times(int *y) {}
#define KERNEL(name) template <int N> __global__ cuda::std::enable_if_t<(N > 0)> name
namespace a::b {
KERNEL(launched)(float *y, const float *x) { y[threadIdx.x] = N * x[threadIdx.x]; }
template <int N = 9> __global__ void defaulted(float *y, const float *x) { y[threadIdx.x] = N * x[threadIdx.x]; }
void host() { launched<4><<<1, 32>>>(nullptr, nullptr); }
}
"""


@pytest.mark.parametrize(
    ("entry", "factor"),
    [
        ("ops::scale<float>", 2),
        ("scale<T, N>", 5),
        ("negate", -1),
        ("_Z5timesILi7EEvPfPKf", 7),
        ("launched", 4),
        ("b::launched<6>", 6),
        ("defaulted", 9),
        ("_ZN3ops12_GLOBAL__N_16negateEPfPKf", -1),
    ],
)
def test_entries(tmp_path, entry, factor):
    np.testing.assert_array_equal(result(tmp_path, TEMPLATE, entry, sizes={"T": ["f32"], "N": [5]}), factor * X)


def test_long_instances_are_offered_and_found_by_what_tells_them_apart(tmp_path):
    source = """
    template <class, int> struct A_layout_with_a_name_as_long_as_those_that_libraries_of_templates_give {};
    template <int N> using Layout = A_layout_with_a_name_as_long_as_those_that_libraries_of_templates_give<float, N>;
    template <class A, int N, class B> __global__ void k(float *y, const float *x) { y[threadIdx.x] = N; }
    void *instances[] = {(void *)k<Layout<12>, 2, Layout<2>>, (void *)k<Layout<2>, 12, Layout<2>>};
    """
    with pytest.raises(kernvet.InputError) as caught:
        result(tmp_path, source)
    offered = [line.strip() for line in caught.value.remedy.splitlines()[1:]]
    assert offered == ["k<..., 2, ...>", "k<..., 12, ...>"]
    assert [result(tmp_path, source, entry)[0] for entry in offered] == [2, 12]
    with pytest.raises(kernvet.InputError, match="there is no kernel"):
        result(tmp_path, source, "k<2, ...>")


def test_cub_and_cooperative_groups(tmp_path):
    source = """
    #include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cub/cub.cuh>
    namespace cg = cooperative_groups;
    __global__ void k(float *y, const float *x) {
      using Scan = cub::BlockScan<float, 32>;
      __shared__ Scan::TempStorage storage;
      float v = x[threadIdx.x], sum;
      Scan(storage).InclusiveSum(v, sum);
      y[threadIdx.x] = sum + cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), v, cg::greater<float>());
    }
    void host(float *y) { size_t n; cub::DeviceReduce::Sum(nullptr, n, y, y, 1); }
    """
    np.testing.assert_array_equal(result(tmp_path, source), X.cumsum() + X.max())


def test_data_that_the_host_fills(tmp_path):
    source = "__constant__ float gain[2];\n__device__ float bias = 3;\n" + KERNEL % "gain[1] * v + bias"
    kernel = declare(tmp_path, source, args=["y: out f32[32]", "x: in f32[32]", "gain: in f32[2]"])
    np.testing.assert_array_equal(kernvet.run(kernel, {"x": X, "gain": np.float32([0, 4])})["y"], 4 * X + 3)
    assert "gain" in str(kernvet.fuzz(declare(tmp_path, source)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1", "utf-16"])
def test_findings_keep_their_place_in_any_file(tmp_path, encoding):
    folder = tmp_path / 'a "folder" é'
    folder.mkdir()
    (folder / "my helper.h").write_text("void host() {\n}\n__device__ float next(const float *x) { return x[32]; }\n")
    source = '// größe\n#include "my helper.h"\n' + KERNEL % "next(x)"
    report = kernvet.fuzz(declare(folder, source.replace("\n", "\r\n").encode(encoding), name="my kernel.cu"))
    (site,) = report.findings[0].sites
    assert (site.file, site.line) == (str(folder / "my helper.h"), 3) and "x[32]" in site.text


def test_nvcc_options(tmp_path):
    copts = ["-O3", "-std=c++17", "--expt-relaxed-constexpr", "-Xcompiler", "-fPIC", "-Xptxas=-v", "-use_fast_math"]
    copts += ["-gencode", "arch=compute_80,code=sm_80", "-U__CUDA_NO_HALF_OPERATORS__", "-D", "A=1", "-lcublas"]
    copts += [
        "-c",
        "-o",
        str(tmp_path / "k.o"),
        "-MD",
        "-MF",
        str(tmp_path / "k.d"),
        "-Wall",
        "-x",
        "cu",
        "--threads=2",
    ]
    np.testing.assert_array_equal(result(tmp_path, KERNEL % "(A + B) * v", copts=copts, defines=["B=1"]), 2 * X)


@pytest.mark.parametrize("copts", [["-G"], ["-rdc=true"], ["-dc"]])
def test_other_kinds_of_build(tmp_path, copts):
    report = kernvet.equiv(declare(tmp_path, KERNEL % "2 * v", copts=copts), lambda x: 2 * x)
    assert report.verdict == "proved", str(report)


def test_a_definition_reaches_the_compiler_whole(tmp_path):
    defines = ["PAIR=float2{1, 2}", "TEXT=\"$HOME `id` 'a'\""]
    np.testing.assert_array_equal(result(tmp_path, KERNEL % "(PAIR.y + sizeof(TEXT)) * v", defines=defines), 17 * X)


@pytest.mark.parametrize(
    ("attributes", "version"),
    [
        ({}, 800),
        ({"arch": "sm_86"}, 860),
        ({"copts": ["-arch=sm_90a"]}, 900),
        ({"copts": ["--gpu-architecture", "compute_89", "-code", "sm_89"]}, 890),
        ({"copts": ["-gencode=arch=compute_90,code=sm_90", "-gencode arch=compute_90,code=compute_90"]}, 900),
        (
            {"arch": "sm_90", "copts": ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"]},
            900,
        ),
        ({"arch": "sm_75", "copts": ["-arch=native"]}, 750),
    ],
)
def test_the_target(tmp_path, attributes, version):
    source = "#ifndef __CUDA_ARCH__\n#error only the device's pass is run\n#endif\n" + KERNEL % "__CUDA_ARCH__"
    assert result(tmp_path, source, **attributes)[0] == version


def test_each_target_of_the_options_is_a_case(tmp_path):
    copts = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in (90, 80)]
    (tmp_path / "same.py").write_text("def same(x):\n    return x\n")
    reference = kernvet.jax_kernel(tmp_path / "same.py", "same")
    kernel = declare(tmp_path, KERNEL % "__CUDA_ARCH__ == 900 ? 0 : v", copts=copts)
    for each in (kernel, kernvet.kernel_sequence(steps=[kernel], args=kernel.args)):
        report = kernvet.fuzz(each, reference, out=tmp_path / "out")
        assert {case.name: case.verdict for case in report.cases} == {
            "gencode=sm_90": "failed",
            "gencode=sm_80": "passed",
        }
        assert replay(Path(report.findings[0].reproducer), Settings()).verdict == "failed"


def test_a_symbol_from_a_compiler_whose_int64_t_is_long_long(tmp_path):
    source = "#include <cstdint>\n__global__ void k(float *y, const float *x, int64_t n) { y[threadIdx.x] = n; }"
    assert result(tmp_path, source, "_Z1kPfPKfx", args=["y: out f32[32]", "x: in f32[32]", "n: s64 = 5"])[0] == 5


def test_nvccs_variables_count_as_options(tmp_path, monkeypatch):
    assert result(tmp_path, KERNEL % "__CUDA_ARCH__")[0] == 800
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-arch=sm_90")
    assert result(tmp_path, KERNEL % "__CUDA_ARCH__")[0] == 900


READS = {
    "-include": ("", ["-include", "{}"]),
    "--pre-include": ("", ["--pre-include={}"]),
    "the host compiler's -include": ("", ["-Xcompiler", "-include,{}"]),
    "a name from a macro": ('#define HEADER "gain.h"\n#include HEADER\n', []),
    "a system folder": ("#include <gain.h>\n", ["--system-include={.parent}"]),
}


@pytest.mark.parametrize(("before", "copts"), READS.values(), ids=READS)
def test_an_edit_to_any_file_that_was_read_is_seen(tmp_path, before, copts):
    header = tmp_path / "gain.h"
    for gain in (2, 3, 2):
        header.write_text(f"#define GAIN {gain}\n")
        got = result(tmp_path, before + KERNEL % "GAIN * v", copts=[word.format(header) for word in copts])
        np.testing.assert_array_equal(got, gain * X)


@pytest.mark.parametrize("way", ["-include", "--pre-include", "a name from a macro"])
def test_a_reproducer_holds_a_header_that_no_include_line_names(tmp_path, way):
    (before, copts), header = READS[way], tmp_path / "gain.h"
    header.write_text("#define GAIN 32\n")
    kernel = declare(tmp_path, before + KERNEL % "x[GAIN]", copts=[word.format(header) for word in copts])
    (finding,) = kernvet.fuzz(kernel, out=tmp_path / "out").findings
    header.unlink()
    assert replay(Path(finding.reproducer), Settings()).verdict == "failed"


def test_equal_sources_in_two_folders_keep_their_own_headers(tmp_path):
    for gain in (2, 3):
        (folder := tmp_path / str(gain)).mkdir()
        (folder / "gain.h").write_text(f"#define GAIN {gain}\n")
        np.testing.assert_array_equal(result(folder, READS["a name from a macro"][0] + KERNEL % "GAIN * v"), gain * X)


def test_a_file_in_the_working_directory_hides_no_system_header(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "limits").write_text("not C++\n")
    source = "#include <limits>\n" + KERNEL % "std::numeric_limits<float>::radix * v"
    np.testing.assert_array_equal(result(tmp_path, source), 2 * X)


def test_an_installed_packages_headers_are_found(tmp_path, monkeypatch):
    (folder := tmp_path / "site" / "torch" / "include" / "torch").mkdir(parents=True)
    (folder / "version.h").write_text("#define TORCH_VERSION_MAJOR 7\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert result(tmp_path, "#include <torch/version.h>\n" + KERNEL % "TORCH_VERSION_MAJOR")[0] == 7


def test_sizes_and_kernels_of_one_file_share_a_run_of_nvcc(tmp_path, monkeypatch):
    runs, run_tool = [], workers.run_tool
    monkeypatch.setattr(workers, "run_tool", lambda argv, *a, **k: runs.append(argv) or run_tool(argv, *a, **k))
    source = KERNEL % "2 * v" + KERNEL.replace(" k(", " other(") % "v + v"
    args, sizes = ["y: out f32[32]", "x: in f32[n]"], {"n": [32, 33, 34]}
    kernel, other = (declare(tmp_path, source, entry, args=args, sizes=sizes) for entry in ("k", "other"))
    assert kernvet.equiv(kernel, other).verdict == "proved"
    assert sum("-ptx" in argv for argv in runs) == 1


def test_every_marked_routine_shows_in_the_real_build(tmp_path):
    """Or the marked build would be skipped where it is needed."""
    routines = re.findall(r"(float|double) __nv_(\w+)\(\w+ x(, \w+ y)?\)", markers.DEFINITIONS)
    source = "".join(
        f"__global__ void k_{name}({real} *v) {{\n"
        f"  *v = {'__' * (name == 'frsqrt_rn')}{name}(v[1]{', v[2]' * bool(y)});\n}}\n"
        for real, name, y in routines
    )
    builds = {name: Build(declare(tmp_path, source, f"k_{name}"), {}) for _, name, _ in routines}
    assert len(builds) > 60 and [name for name, build in builds.items() if not build.marked_ptx()] == []


def test_thrust_in_device_code(tmp_path):
    includes = "#include <thrust/complex.h>\n#include <thrust/device_vector.h>\n"
    source = includes + KERNEL % "(thrust::complex<float>(0, v) * thrust::complex<float>(0, 2)).real()"
    np.testing.assert_array_equal(result(tmp_path, source), -2 * X)


def test_routines_made_of_bit_tricks_are_proved(tmp_path):
    source = KERNEL % "__frsqrt_rn(v * v + 1) + hypotf(v, 3) + normcdff(v)"
    plain = KERNEL % "rsqrtf(v * v + 1) + sqrtf(v * v + 9) + 0.5f + 0.5f * erff(v * 0.70710678f)"
    report = kernvet.equiv(declare(tmp_path, source), declare(tmp_path, plain, name="plain.cu"))
    assert report.verdict == "proved", str(report)


def test_8_bit_floats_are_proved_where_the_target_has_no_instruction_for_them(tmp_path):
    source = (
        "#include <cuda_fp8.h>\n"
        + KERNEL.replace("const float", "__nv_fp8_e4m3").replace("= x[threadIdx.x]", "= float(x[threadIdx.x])") % "v"
    )
    kernel = declare(tmp_path, source, args=["y: out f32[32]", "x: in f8e4m3fn[32]"])
    report = kernvet.equiv(kernel, lambda x: x.astype(np.float32))
    assert report.verdict == "proved", str(report)


def test_the_gradient_of_gelu_is_proved_against_jaxs(tmp_path):
    kernel = declare(tmp_path, KERNEL % "0.5f + 0.5f * erff(v * 0.70710678f) + v * 0.39894228f * expf(-0.5f * v * v)")
    report = kernvet.equiv(kernel, lambda x: jax.grad(lambda x: jax.nn.gelu(x, approximate=False).sum())(x))
    assert report.verdict == "proved", str(report)
