"""CUDA files as people write them: host code, libraries, templates and macros around the kernel."""

import jax
import numpy as np
import pytest

import kernvet

X = np.arange(32, dtype=np.float32) - 8
KERNEL = "__global__ void k(float *y, const float *x) { float v = x[threadIdx.x]; y[threadIdx.x] = %s; }\n"


def declare(folder, source, entry="k", name="k.cu", **attributes):
    (folder / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    args = attributes.pop("args", ["y: out f32[32]", "x: in f32[32]"])
    return kernvet.cuda_kernel(src=folder / name, entry=entry, args=args, grid=[1], block=[32], **attributes)


def result(folder, source, entry="k", **attributes):
    return kernvet.run(declare(folder, source, entry, **attributes), {"x": X})["y"]


HOST_PROGRAM = """
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <iostream>
#include <strings.h>
#include <thrust/sort.h>
#include <torch/extension.h>
#include <vector>
using namespace std;
#define CHECK(call) do { if ((call) != cudaSuccess) exit(1); } while (0)
typedef __nv_bfloat16 Short;
cublasHandle_t handle;
static vector<float> v{1, 2};  // The kernel has a variable of the same name.
struct Timer { chrono::time_point<chrono::steady_clock> start; Timer() { cout << "}"; } };
ostream &operator<<(ostream &out, const Timer &) { return out << '{'; }
__global__ void needs_a_gpu_library() { curandState state; }
%s
template <class T> void launch(T *y) { k<<<1, 32>>>(y, y); thrust::sort(y, y + 1); }
template void launch<float>(float *);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("f", [] { return 1; }); }
int main() { CHECK(cudaDeviceSynchronize()); }
"""


def test_host_code_is_left_out(tmp_path):
    np.testing.assert_array_equal(result(tmp_path, HOST_PROGRAM % (KERNEL % "2 * float(Short(v))")), 2 * X)


DOUBLING = {
    "constexpr function": ("constexpr int two() { return 2; }", "two() * v"),
    "constant": ("const float a = 1, b(1.f); enum { ONE = 1, TWO };", "(a + b) * v * TWO / 2"),
    "host overload": ("double f(double x) { return rand(); }\n__device__ float f(float x) { return 2 * x; }", "f(v)"),
    "specialization": (
        "template <class T> struct S { enum { n = 1 }; };\ntemplate <> struct S<float> { enum { n = 2 }; };",
        "S<float>::n * v",
    ),
    "host methods": (
        'struct P { float a; void (*f)(int); char pad[sizeof(int)]; void print() { puts(""); } void save(FILE *);\n'
        "  __device__ float get() const; };\nvoid P::save(FILE *) {}\n__device__ float P::get() const { return a; }",
        "P{v}.get() * sizeof(P) / 12",
    ),
    "operator": ("__device__ float operator*(float2 a, float2 b) { return a.x * b.y; }", "float2{v, 0} * float2{0, 2}"),
    "macro for __device__": ("#define HD __host__ __device__ inline\nHD float f(float x) { return 2 * x; }", "f(v)"),
    "macro that declares": (
        "#define TIMES(n) __device__ float times##n(float x) { return n * x; }\nTIMES(2)\nvoid host() { exit(0); }",
        "times2(v)",
    ),
    "macro that pastes": ("__device__ float by2(float x) { return 2 * x; }\n#define BY(n) by##n", "BY(2)(v)"),
    "macro for a table": (
        "#define BEGIN(name) __device__ const float name[] = {\n#define END() };\nBEGIN(t) 1, 2 END()\nint host;",
        "t[1] * v",
    ),
    "macro for a namespace": (
        "#define OPEN namespace n {\n#define CLOSE }\nOPEN\nvoid host() {}\nconstexpr int two = 2;\nCLOSE",
        "n::two * v",
    ),
    "brace in each branch": (
        "#ifdef A\nvoid host(int) {\n#else\nvoid host() {\n#endif\n}\n#if 0\n{ it's\n#endif\nconst int two = 2;",
        "two * v",
    ),
    "branches inside #if 0": ("#if 0\n#ifdef A\n#else\n{\n#endif\n(\n#endif\nconst int two = 2;", "two * v"),
    "macro defined in host code": ("void host() {\n#define TWO 2 /* a\ncomment */\n}", "TWO * v"),
    "extern C": (
        '#ifdef __cplusplus\nextern "C" {\n#endif\nvoid f(void);\ntypedef struct { int n; } C;\n}',
        "C{2}.n * v",
    ),
    "function pointer": (
        "typedef float (*Op)(float);\n__device__ float f(float x) { return 2 * x; }\n__device__ Op op = f;",
        "op(v)",
    ),
    "asks for nvcc": (
        "#if defined(__NVCC__) && CUDART_VERSION >= 12000\n#define N 2\n#else\n#define N 1\n#endif",
        "N * v",
    ),
    "standard macros": (
        "#include <cfloat>\n#include <cmath>\n#include <cstdint>\nconstexpr float low = -INFINITY;",
        "std::fmin(std::max(low, fmaxf(NAN, v)), FLT_MAX) * int64_t{2}",
    ),
    "own integer types": ("typedef unsigned long uint64_t;\ntypedef int int32_t;", "int32_t(uint64_t{2}) * v"),
    "128-bit integers": ("__device__ int high(unsigned __int128 n) { return n >> 64; }", "high(__int128{2} << 64) * v"),
    "no assertions": ("#define NDEBUG\n#include <assert.h>", "(assert(v > 0), 2 * v)"),
    "type traits": (
        "#include <cstdint>\n#include <type_traits>",
        "std::is_same_v<std::make_unsigned_t<int64_t>, uint64_t> ? 2 * v : 0",
    ),
}


@pytest.mark.parametrize(("before", "value"), DOUBLING.values(), ids=DOUBLING)
def test_what_the_kernel_needs_stays(tmp_path, before, value):
    np.testing.assert_array_equal(result(tmp_path, f"{before}\n{KERNEL % value}"), 2 * X)


def test_a_file_included_inside_a_function_stays_whole(tmp_path):
    (tmp_path / "steps.inc").write_text("unused = 0; twice(&v);\n")
    source = """
    __device__ void twice(float *v) { *v *= 2; }
    __device__ float f(float v) {
      int unused;
    #include "steps.inc"
      return v;
    }
    """
    np.testing.assert_array_equal(result(tmp_path, source + KERNEL % "f(v)"), 2 * X)


TEMPLATE = """
namespace ops { namespace {
template <class T, int N = (1 << 1)> __global__ void __launch_bounds__(32) scale(T *y, const T *x) {
  y[threadIdx.x] = N * x[threadIdx.x];
}
static __global__ void negate(float *y, const float *x) { y[threadIdx.x] = -x[threadIdx.x]; }
} }
template <int N> __global__ void times(float *y, const float *x) { y[threadIdx.x] = N * x[threadIdx.x]; }
"""


@pytest.mark.parametrize(
    ("entry", "factor"),
    [("ops::scale<float>", 2), ("scale<T, N>", 5), ("negate", -1), ("_Z5timesILi7EEvPfPKf", 7)],
)
def test_entries(tmp_path, entry, factor):
    np.testing.assert_array_equal(result(tmp_path, TEMPLATE, entry, sizes={"T": ["f32"], "N": [5]}), factor * X)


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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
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
    np.testing.assert_array_equal(result(tmp_path, KERNEL % "(A + B) * v", copts=copts, defines=["B=1"]), 2 * X)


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
