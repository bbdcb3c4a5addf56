// A coefficient that is off by less than the reference's roundings to bf16 add up to.
// finding: wrong_value
// args: y: out bf16[64]; x: in bf16[64]
// kernel: 1 x 64
// reference: 1 x 64

#include <cuda_bf16.h>

template <bool BUG> __global__ void kernel(__nv_bfloat16 *y, const __nv_bfloat16 *x) {
  float value = x[threadIdx.x];
  y[threadIdx.x] = value * value * value * (BUG ? 0.3025f : 0.3f);  // here
}

__global__ void reference(__nv_bfloat16 *y, const __nv_bfloat16 *x) {
  __nv_bfloat16 value = x[threadIdx.x];
  y[threadIdx.x] = float(value * value * value) * 0.3f;
}
