// __syncthreads orders nothing between blocks.
// grid: 2
// block: 32
// extra: scratch

extern "C" __global__ void kernel(float *y, const float *x, int *t) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  t[i] = x[i] > 0;  // race
  __syncthreads();
  y[i] = t[63 - i];  // race
}
