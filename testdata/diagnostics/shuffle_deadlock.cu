// Half of a warp waits for the other half, which is at a barrier.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = x[i];
  if (i % 32 < 16) v = __shfl_xor_sync(0xffffffff, v, 1);  // barrier_divergence
  __syncthreads();
  y[i] = v;
}
