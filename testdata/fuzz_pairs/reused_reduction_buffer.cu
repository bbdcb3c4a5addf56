// Mean, then variance, through one shared buffer with no barrier between.
// args: y: out f32[64]; x: in f32[64]
// reference: 1 x 1
// kernel: 1 x 64
// finding: race

__device__ float warp_sum(float v) {
  for (int d = 16; d > 0; d >>= 1) v += __shfl_xor_sync(0xffffffffu, v, d);
  return v;
}

__global__ void reference(float *y, const float *x) {
  float mean = 0, variance = 0;
  for (int i = 0; i < 64; ++i) mean += x[i] / 64;
  for (int i = 0; i < 64; ++i) variance += (x[i] - mean) * (x[i] - mean) / 64;
  for (int i = 0; i < 64; ++i) y[i] = (x[i] - mean) / sqrtf(variance + 1e-5f);
}

template <bool BUG> __device__ float block_mean(float v) {
  __shared__ float parts[2];
  v = warp_sum(v);
  if (!BUG) __syncthreads();
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = v;  // here
  __syncthreads();
  return (parts[0] + parts[1]) / 64;
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float centred = x[threadIdx.x] - block_mean<BUG>(x[threadIdx.x]);
  y[threadIdx.x] = centred * rsqrtf(block_mean<BUG>(centred * centred) + 1e-5f);
}
