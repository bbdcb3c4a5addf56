// A masked softmax, where a row may have nothing left.
// args: y: out f32[4, 32]; x: in f32[4, 32]; keep: in u8[4, 32]
// reference: 1 x 4
// kernel: 4 x 32
// finding: special_value
#include <math.h>

__device__ float warp_sum(float v) {
  for (int d = 16; d > 0; d >>= 1) v += __shfl_xor_sync(0xffffffffu, v, d);
  return v;
}

__device__ float warp_max(float v) {
  for (int d = 16; d > 0; d >>= 1) v = fmaxf(v, __shfl_xor_sync(0xffffffffu, v, d));
  return v;
}

__global__ void reference(float *y, const float *x, const unsigned char *keep) {
  int r = 32 * threadIdx.x;
  float top = -INFINITY, total = 0;
  for (int c = r; c < r + 32; ++c) top = keep[c] ? fmaxf(top, x[c]) : top;
  for (int c = r; c < r + 32; ++c) total += keep[c] ? expf(x[c] - top) : 0;
  for (int c = r; c < r + 32; ++c) y[c] = keep[c] ? expf(x[c] - top) / total : 0;
}

template <bool BUG> __global__ void kernel(float *y, const float *x, const unsigned char *keep) {
  int i = 32 * blockIdx.x + threadIdx.x;
  float score = keep[i] ? x[i] : -INFINITY, top = warp_max(score);
  float weight = !BUG && top == -INFINITY ? 0 : __expf(score - top), total = warp_sum(weight);
  y[i] = !BUG && total == 0 ? 0 : weight / total;  // here
}
