// Rounds each row of 32 to 8 bits and back. A row of zeros has no scale.
// args: y: out f32[4, 32]; x: in f32[4, 32]
// reference: 1 x 4
// kernel: 4 x 32
// finding: special_value

__device__ float warp_max(float v) {
  for (int d = 16; d > 0; d >>= 1) v = fmaxf(v, __shfl_xor_sync(0xffffffffu, v, d));
  return v;
}

__global__ void reference(float *y, const float *x) {
  x += 32 * threadIdx.x, y += 32 * threadIdx.x;
  float top = 0;
  for (int c = 0; c < 32; ++c) top = fmaxf(top, fabsf(x[c]));
  for (int c = 0; c < 32; ++c) y[c] = top > 0 ? rintf(x[c] * 127 / top) * top / 127 : 0;
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  int i = 32 * blockIdx.x + threadIdx.x;
  float step = warp_max(fabsf(x[i])) / 127;
  float inverse = BUG || step > 0 ? 1 / step : 0;
  y[i] = rintf(x[i] * inverse) * step;  // here
}
