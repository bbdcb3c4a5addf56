// The maximum of each row, which starts from FLT_MIN: a positive number.
// args: y: out f32[2]; x: in f32[2, 70]
// reference: 1 x 2
// kernel: 2 x 32
// finding: wrong_value
#include <cfloat>

__device__ float warp_max(float v) {
  for (int d = 16; d > 0; d >>= 1) v = fmaxf(v, __shfl_xor_sync(0xffffffffu, v, d));
  return v;
}

__global__ void reference(float *y, const float *x) {
  float top = x[70 * threadIdx.x];
  for (int c = 1; c < 70; ++c) top = fmaxf(top, x[70 * threadIdx.x + c]);
  y[threadIdx.x] = top;
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float top = BUG ? FLT_MIN : -FLT_MAX;
  for (int c = threadIdx.x; c < 70; c += 32) top = fmaxf(top, x[70 * blockIdx.x + c]);
  top = warp_max(top);
  if (threadIdx.x == 0) y[blockIdx.x] = top;  // here
}
