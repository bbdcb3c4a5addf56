// A root mean square whose squares are taken in half precision, and overflow.
// args: y: out f16[2]; x: in f16[2, 256]
// reference: 1 x 2
// kernel: 2 x 32
// finding: special_value
#include <cuda_fp16.h>

__device__ float warp_sum(float v) {
  for (int d = 16; d > 0; d >>= 1) v += __shfl_xor_sync(0xffffffffu, v, d);
  return v;
}

__global__ void reference(half *y, const half *x) {
  float total = 0;
  for (int c = 0; c < 256; ++c) total += float(x[256 * threadIdx.x + c]) * float(x[256 * threadIdx.x + c]);
  y[threadIdx.x] = sqrtf(total / 256);
}

template <bool BUG> __global__ void kernel(half *y, const half *x) {
  float total = 0;
  for (int c = threadIdx.x; c < 256; c += 32) {
    half v = x[256 * blockIdx.x + c];
    total += BUG ? float(v * v) : float(v) * float(v);
  }
  total = warp_sum(total);
  if (threadIdx.x == 0) y[blockIdx.x] = sqrtf(total * (1.f / 256));  // here
}
