// What rounding to bfloat16 loses, which is nothing if the rounding is left out.
// args: y: out f32[64]; x: in f32[64]
// reference: 1 x 64
// kernel: 1 x 64
// finding: lost_rounding
#include <cuda_bf16.h>

__global__ void reference(float *y, const float *x) {
  y[threadIdx.x] = x[threadIdx.x] - __bfloat162float(__float2bfloat16(x[threadIdx.x]));
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = v - (BUG ? v : float(__nv_bfloat16(v)));  // here
}
