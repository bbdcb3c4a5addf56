"""Stand-ins for the headers that nvcc takes from the host, and NVRTC lacks.

They declare what device code may use. The rest is for host code, which is left out anyway.
"""

import re

from kernvet.frontends.cuda.scanning import words_in

# nvcc includes these for every file.
_MACROS = """
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#define __extension__
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#define NAN (__builtin_bit_cast(float, 0x7fc00000))
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN SCHAR_MIN
#define CHAR_MAX SCHAR_MAX
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define LONG_MAX 9223372036854775807L
#define LONG_MIN (-LONG_MAX - 1L)
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1LL)
#define ULLONG_MAX 18446744073709551615ULL
"""

_FLOAT = """
#define FLT_RADIX 2
#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_MAX 3.40282346638528859812e+38F
#define FLT_MIN 1.17549435082228750797e-38F
#define FLT_TRUE_MIN 1.40129846432481707092e-45F
#define FLT_EPSILON 1.1920928955078125e-7F
#define DBL_MANT_DIG 53
#define DBL_DIG 15
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MAX 1.79769313486231570815e+308
#define DBL_MIN 2.22507385850720138309e-308
#define DBL_TRUE_MIN 4.94065645841246544177e-324
#define DBL_EPSILON 2.22044604925031308085e-16
"""


def _integers() -> str:
    # NVIDIA's headers make int64_t `long long` under NVRTC, where nvcc has `long`.
    lines = []
    for bits, name, suffix in ((8, "char", ""), (16, "short", ""), (32, "int", ""), (64, "long long", "LL")):
        unsigned = f"U{suffix}" if bits >= 32 else ""
        lines += [
            f"typedef signed {name} int{bits}_t;",
            f"typedef unsigned {name} uint{bits}_t;",
            f"namespace std {{ using ::int{bits}_t; using ::uint{bits}_t; }}",
            f"#define INT{bits}_MAX {2 ** (bits - 1) - 1}{suffix}",
            f"#define INT{bits}_MIN (-INT{bits}_MAX - 1)",
            f"#define UINT{bits}_MAX {2**bits - 1}{unsigned}",
            f"#define INT{bits}_C(x) x{suffix and ' ## ' + suffix}",
            f"#define UINT{bits}_C(x) x{unsigned and ' ## ' + unsigned}",
        ]
    return "\n".join(lines)


_INTEGERS = f"""
{_integers()}
typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;
namespace std {{ using ::size_t; using ::ptrdiff_t; using ::intptr_t; using ::uintptr_t; }}
#define SIZE_MAX UINT64_MAX
"""

_MATH_NAMES = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim floor "
    "fma fmax fmin fmod frexp hypot isfinite isinf isnan ldexp lgamma llrint llround log log10 log1p log2 lrint lround "
    "modf nearbyint nextafter pow remainder rint round scalbn signbit sin sinh sqrt tan tanh tgamma trunc "
    "ceilf cosf expf fabsf floorf fmaxf fminf logf powf sinf sqrtf tanhf memcpy memset printf"
)
_STANDARD = (
    f"namespace std {{{''.join(f' using ::{name};' for name in _MATH_NAMES.split())}"
    + """
template <class T> __device__ constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> __device__ constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> __device__ constexpr const T& clamp(const T& v, const T& lo, const T& hi) {
  return v < lo ? lo : hi < v ? hi : v;
}
}
"""
)
_SHORT_TYPES = {"ushort": "unsigned short", "uint": "unsigned int", "ulong": "unsigned long", "ssize_t": "long"}

# The names in `std` that libcu++ provides for device code. Each of its headers takes a second to compile.
_FROM_LIBCUDACXX = {
    "type_traits": r"is_\w+|(enable_if|conditional|decay|common_type|underlying_type|invoke_result)(_t)?|void_t"
    r"|(remove|add)_(c|v|ref|p|[lr]value|ext)\w+|make_(un)?signed(_t)?|(integral|bool)_constant|(true|false)_type"
    r"|(conjunction|disjunction|negation|alignment_of|extent|rank)(_v)?",
    "limits": "numeric_limits",
    "array": "array",
    "bit": r"bit_(cast|ceil|floor|width)|popcount|count[lr]_(zero|one)|has_single_bit|rot[lr]",
    "complex": "complex",
    "cstddef": "byte|nullptr_t",
    "functional": r"plus|minus|multiplies|(less|greater)(_equal)?|equal_to",
    "tuple": r"tuple(_size|_element)?(_[tv])?|make_tuple|tie|get|apply",
    "utility": r"pair|make_pair|swap|exchange|declval|(make_)?(index|integer)_sequence(_for)?",
}

_C_LIBRARY = (
    "assert|complex|ctype|errno|fenv|float|inttypes|limits|locale|math|setjmp|signal|stdalign|stdarg|stdbool|stddef"
    "|stdint|stdio|stdlib|string|time|wchar|wctype"
)
_SYSTEM = re.compile(
    rf"({_C_LIBRARY})\.h|c({_C_LIBRARY})"
    r"|algorithm|any|array|atomic|barrier|bit|bitset|charconv|chrono|codecvt|compare|complex|concepts"
    r"|condition_variable|deque|exception|execution|filesystem|format|(forward_)?list|[fios]stream|functional|future"
    r"|initializer_list|iomanip|ios|iosfwd|iostream|iterator|latch|limits|locale|(unordered_)?(map|set)|memory"
    r"|(shared_)?mutex|new|numbers|numeric|optional|print|queue|random|ranges|ratio|regex|semaphore|source_location"
    r"|span|stack|stdexcept|streambuf|string|string_view|system_error|thread|tuple|type_traits|typeindex|typeinfo"
    r"|utility|valarray|variant|vector|version"
    r"|(alloca|dirent|dlfcn|endian|err|execinfo|fcntl|getopt|glob|libgen|malloc|memory|netdb|poll|pthread|sched"
    r"|semaphore|strings|termios|unistd|\w*intrin|mpi|omp|Python|nvml|nvrtc|nvToolsExt\w*|cupti\w*|cufile"
    r"|cuda_(profiler_api|occupancy|gl_interop)|cudaProfiler|cudaTypedefs|curand|cuda)\.h"
    r"|(sys|arpa|netinet|linux|bits|GL|GLFW|nvtx3|pybind11|nanobind|boost|gtest|gmock|benchmark|opencv2|fmt)/.*"
)
# These bring in the 16-bit floats.
_HOST_LIBRARY = re.compile(
    r"(cublas|cudnn|cufft|cusolver|cusparse|cutensor|nccl)\w*\.h|(torch|ATen|c10)/.*"
    r"|thrust/(device|host|universal)_(vector|ptr)\.h"
)
# The real header is used if the kernel's code has one of these words.
_DEVICE_LIBRARIES = {
    r"cub/.*": r"\b(cub|CUB_\w+|cuda\s*::)",
    r"thrust/.*": r"\b(thrust|THRUST_\w+)",
    r"cooperative_groups(\.h|/.*)": r"\b(cooperative_groups|_CG_\w+|cuda\s*::)",
    r"curand_\w+\.h": r"\bcurand",
}
_CUB = {
    "block": "block_adjacent_difference block_discontinuity block_exchange block_histogram block_load block_merge_sort "
    "block_radix_rank block_radix_sort block_reduce block_run_length_decode block_scan block_shuffle block_store",
    "warp": "warp_exchange warp_load warp_merge_sort warp_reduce warp_scan warp_store",
    "thread": "thread_load thread_reduce thread_scan thread_store",
    "iterator": "arg_index_input_iterator cache_modified_input_iterator cache_modified_output_iterator",
    "grid": "grid_even_share grid_queue",
}
_SHORT_FLOATS = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
_ASSERT = "#ifdef NDEBUG\n#undef assert\n#define assert(condition) ((void)0)\n#endif\n"
_SPECIAL = {
    "assert.h": _ASSERT,
    "cassert": _ASSERT,
    "cuda.h": "#pragma once\n#define CUDA_VERSION CUDART_VERSION\n"
    "typedef struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; } CUtensorMap;\n",
}


def prelude(code: str) -> str:
    """What precedes the user's file. `code` is all of it that will be compiled."""

    def is_defined(name: str) -> bool:
        typedef = rf"\btypedef\b(?:(?!\btypedef\b)[^;])*\b{name}\s*;"
        return bool(re.search(rf"{typedef}|\busing\s+{name}\s*=|\b(struct|class)\s+{name}\b", code))

    # Source written for NVRTC brings its own types.
    parts = [_MACROS, _FLOAT, "" if is_defined(r"u?int\d+_t") else _INTEGERS, _STANDARD]
    parts += [f"typedef {meaning} {name};" for name, meaning in _SHORT_TYPES.items() if not is_defined(name)]
    is_open = re.search(r"\busing\s+namespace\s+std\b", code)
    for header, names in _FROM_LIBCUDACXX.items():
        if re.search(rf"\bstd\s*::\s*({names})\b", code) or (is_open and re.search(rf"\b({names})\s*[<(]", code)):
            parts.append(f"#include <cuda/std/{header}>\nnamespace std {{ using namespace ::cuda::std; }}")
    return "\n".join([*parts, ""])


def stand_ins(included: set[str], code: str) -> dict[str, str]:
    """Any other missing header stays an error, since it might have changed the kernel."""
    unused = [header for header, words in _DEVICE_LIBRARIES.items() if not re.search(words, code)]
    # Thrust includes this even where there are no streams.
    found = {"thrust/detail/complex/stream.h": ""}
    for name in included:
        if _SYSTEM.fullmatch(name):
            found[name] = _SPECIAL.get(name, "")
        elif _HOST_LIBRARY.fullmatch(name) or any(re.fullmatch(header, name) for header in unused):
            found[name] = _SHORT_FLOATS
        elif re.fullmatch(r"cub/(cub\.cuh|device/.*|util_(allocator|debug|device)\.cuh)", name):
            found[name] = _cub_for_devices(code)
    return found


def _cub_for_devices(code: str) -> str:
    """CUB's whole-device algorithms are host code. Of the rest, only what the code names is worth compiling."""
    words = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).lower() for word in words_in(code)}
    headers = ["util_ptx", "util_type", "thread/thread_operators"]
    for folder, names in _CUB.items():
        headers += [f"{folder}/{name}" for name in names.split() if any(name in word for word in words)]
    return _SHORT_FLOATS + "".join(f"#include <cub/{header}.cuh>\n" for header in headers)
