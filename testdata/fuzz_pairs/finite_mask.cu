// A causal softmax that masks with -1000, which a low score does not beat.
// args: y: out f32[4, 32]; x: in f32[4, 32]
// reference: 1 x 4
// kernel: 4 x 32
// finding: wrong_value
#include <math.h>

__device__ float warp_sum(float v) {
  for (int d = 16; d > 0; d >>= 1) v += __shfl_xor_sync(0xffffffffu, v, d);
  return v;
}

__device__ float warp_max(float v) {
  for (int d = 16; d > 0; d >>= 1) v = fmaxf(v, __shfl_xor_sync(0xffffffffu, v, d));
  return v;
}

__global__ void reference(float *y, const float *x) {
  int r = 32 * threadIdx.x, n = 8 * threadIdx.x + 1;
  float top = x[r], total = 0;
  for (int c = 1; c < n; ++c) top = fmaxf(top, x[r + c]);
  for (int c = 0; c < n; ++c) total += expf(x[r + c] - top);
  for (int c = 0; c < 32; ++c) y[r + c] = c < n ? expf(x[r + c] - top) / total : 0;
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  int i = 32 * blockIdx.x + threadIdx.x;
  float score = threadIdx.x <= 8 * blockIdx.x ? x[i] : BUG ? -1000.f : -INFINITY;
  float weight = exp2f((score - warp_max(score)) * 1.442695041f);
  y[i] = weight / warp_sum(weight);  // here
}
