"""Stand-ins for the headers that nvcc takes from the host, and NVRTC lacks.

They declare what device code may use. The rest is for host code, which is left out anyway.
"""

import re

# nvcc includes these for every file.
MACROS = """
#define INFINITY (__builtin_huge_valf())
#define NAN (__builtin_nanf(""))
#define HUGE_VALF (__builtin_huge_valf())
#define HUGE_VAL (__builtin_huge_val())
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
    lines = []
    for bits, name, suffix in ((8, "char", ""), (16, "short", ""), (32, "int", ""), (64, "long", "L")):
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
typedef long intptr_t, intmax_t, ssize_t;
typedef unsigned long uintptr_t, uintmax_t, ulong;
typedef unsigned int uint;
typedef unsigned short ushort;
namespace std {{ using ::size_t; using ::ptrdiff_t; using ::intptr_t; using ::uintptr_t; }}
#define SIZE_MAX UINT64_MAX
"""

_MATH_NAMES = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim floor "
    "fma fmax fmin fmod frexp hypot isfinite isinf isnan ldexp lgamma llrint llround log log10 log1p log2 lrint lround "
    "modf nearbyint nextafter pow remainder rint round scalbn signbit sin sinh sqrt tan tanh tgamma trunc "
    "ceilf cosf expf fabsf floorf fmaxf fminf logf powf sinf sqrtf tanhf memcpy memset printf"
)
_BASE = "#pragma once\n" + _INTEGERS + "namespace std {" + "".join(f" using ::{n};" for n in _MATH_NAMES.split()) + "}\n"

# What nvcc's own first includes declare. Source written for NVRTC may define these names itself.
BASE = "kernvet_base.h"
_INCLUDE_BASE = f"#pragma once\n#include <{BASE}>\n"

_FROM_LIBCUDACXX = ("array", "bit", "complex", "initializer_list", "limits", "tuple", "type_traits", "utility")
_MIN_AND_MAX = """
namespace std {
template <class T> __device__ constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> __device__ constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> __device__ constexpr const T& clamp(const T& v, const T& lo, const T& hi) {
  return v < lo ? lo : hi < v ? hi : v;
}
}
"""

STAND_INS: dict[str, str] = {
    BASE: _BASE,
    "float.h": _INCLUDE_BASE + _FLOAT,
    "cfloat": "#include <float.h>\n",
    "algorithm": _INCLUDE_BASE + _MIN_AND_MAX,
    **{
        name: f"{_INCLUDE_BASE}#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
        for name in _FROM_LIBCUDACXX
    },
}
HOST_ONLY = _INCLUDE_BASE

_C_LIBRARY = (
    "assert|ctype|errno|fenv|inttypes|limits|locale|math|signal|stdarg|stdbool|stddef|stdint|stdio|stdlib|string|time"
)
_HOST_HEADER = re.compile(
    rf"({_C_LIBRARY})\.h|c({_C_LIBRARY})"
    r"|atomic|bitset|chrono|condition_variable|deque|exception|filesystem|format|[fios]stream|functional|future"
    r"|iomanip|ios|iostream|iterator|list|(unordered_)?(map|set)|memory|mutex|new|numeric|optional|queue|random"
    r"|regex|span|stack|stdexcept|string|string_view|thread|typeinfo|variant|vector"
    r"|(dirent|dlfcn|fcntl|getopt|malloc|memory|mpi|nccl|omp|pthread|unistd|Python)\.h"
    r"|(cublas|cudnn|cufft|cusolver|cusparse|nvToolsExt|nvml|nvrtc|cuda_profiler_api)\w*\.h|cuda\.h|curand\.h"
    r"|(sys|nvtx3|torch|ATen|c10|pybind11)/.*|thrust/(device|host|universal)_(vector|ptr)\.h"
)

FINGERPRINT = MACROS + repr(STAND_INS) + _HOST_HEADER.pattern


def stand_ins_for(included: set[str]) -> dict[str, str]:
    """Any other missing header stays an error, since it might have changed the kernel."""
    return {name: HOST_ONLY for name in included if _HOST_HEADER.fullmatch(name)} | STAND_INS
