// The warps wait at different barriers.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < 32) {
    y[i] = x[i];
    __syncthreads();  // barrier_divergence
    y[i] += x[0];
  } else {
    __syncthreads();  // barrier_divergence
    y[i] = -x[i];
  }
}
