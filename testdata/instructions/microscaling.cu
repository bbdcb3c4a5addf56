// CUDA's headers convert by `cvt` on Blackwell, and by integer arithmetic before it.
#include <cuda_fp4.h>
#include <cuda_fp8.h>

extern "C" __global__ void convert(unsigned* narrow, float* wide, const float2* x) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned* own = narrow + 6 * at;
  own[0] = __nv_cvt_float2_to_fp4x2(x[at], __NV_E2M1, cudaRoundNearest);
  own[1] = __nv_cvt_float2_to_e8m0x2(x[at], __NV_SATFINITE, cudaRoundPosInf);
  own[2] = __nv_cvt_float2_to_e8m0x2(x[at], __NV_NOSAT, cudaRoundPosInf);
  own[3] = __nv_cvt_float2_to_e8m0x2(x[at], __NV_SATFINITE, cudaRoundZero);
  own[4] = __nv_cvt_float2_to_e8m0x2(x[at], __NV_NOSAT, cudaRoundZero);
  own[5] = __nv_cvt_bfloat162raw_to_e8m0x2(__float22bfloat162_rn(x[at]), __NV_SATFINITE, cudaRoundPosInf);
  float2* pairs = reinterpret_cast<float2*>(wide) + 2 * at;
  pairs[0] = __half22float2(__nv_cvt_fp4x2_to_halfraw2(at, __NV_E2M1));
  pairs[1] = __bfloat1622float2(__nv_cvt_e8m0x2_to_bf162raw(at * 259));
}

extern "C" __global__ void quantize(unsigned char* y, const float2* x) {
  y[threadIdx.x] = __nv_cvt_float2_to_fp4x2(x[threadIdx.x], __NV_E2M1, cudaRoundNearest);
}
