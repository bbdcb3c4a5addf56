"""The words of a declaration. Python defines them, and py/tests/rules checks that these lists match."""

def _words(text):
    return [word for word in text.replace("\n", " ").split(" ") if word]

# In any case of letters.
TYPES = _words("""
pred s4 s8 s16 s32 s64 u4 u8 u16 u32 u64 f16 bf16 f32 f64 f8e4m3fn f8e5m2 f8e4m3 f8e3m4 f8e4m3fnuz f8e4m3b11fnuz
s2 u2 int2 uint2 f4e2m1fn float4_e2m1fn f8e8m0fnu float8_e8m0fnu
f8e5m2fnuz c64 c128 bool int4 int8 int16 int32 int64 uint4 uint8 uint16 uint32 uint64 float16 bfloat16 float32
float64 float8_e4m3fn float8_e5m2 float8_e4m3 float8_e3m4 float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz
complex64 complex128 i8 i16 i32 i64 fp16 fp32 fp64 short int _float16 __bf16 float double __half __nv_bfloat16
__nv_fp8_e4m3 __nv_fp8_e5m2 int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t half nv_bfloat16 char
unsigned long size_t
""")

# What an expression may use without declaring it.
BUILT_IN_NAMES = _words("""
min max cdiv abs sqrt exp log log2 floor ceil next_pow2 sizeof isfinite isnan if else and or not true True false
False inf INFINITY nan pi
""")

# `fuzz` and `layout` stand for that check on every executor.
TESTS = _words("""
fuzz fuzz_x86 fuzz_gpu fuzz_tpu equiv equiv_gpu equiv_tpu layout layout_x86 layout_gpu
""")

# The GPUs that the virtual one can stand for.
ARCHS = _words("""
sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120
""")

# Of finding.
KINDS = _words("""
wrong_value race out_of_bounds_read out_of_bounds_write uninitialized_read unwritten_output input_modified
misaligned_access barrier_divergence undefined_value special_value lost_rounding nondeterminism
use_after_free failed_launch repeated_update crash timeout order_not_applied insufficient_gain
""")
