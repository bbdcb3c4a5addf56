// An atomic maximum on a float's bits, which is wrong below zero.
// args: y: out f32[1] = -inf; x: in f32[64]
// reference: 1 x 1
// kernel: 2 x 32
// finding: special_value

__device__ float warp_max(float v) {
  for (int d = 16; d > 0; d >>= 1) v = fmaxf(v, __shfl_xor_sync(0xffffffffu, v, d));
  return v;
}

__global__ void reference(float *y, const float *x) {
  for (int i = 0; i < 64; ++i) *y = fmaxf(*y, x[i]);
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float top = warp_max(x[32 * blockIdx.x + threadIdx.x]);
  if (threadIdx.x) return;
  if (BUG || !signbit(top)) atomicMax((int *)y, __float_as_int(top));  // here
  else atomicMin((unsigned *)y, __float_as_uint(top));
}
