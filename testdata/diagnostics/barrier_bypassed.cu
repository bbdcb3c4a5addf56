// Half of the threads go around the barrier.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  s[i] = x[i];
  if (i < 32) __syncthreads();  // barrier_divergence
  y[i] = s[i];
}
