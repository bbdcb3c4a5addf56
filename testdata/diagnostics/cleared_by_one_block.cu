// grid: 2
// block: 32
// The barrier holds back only the block that clears the sums.
extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * 32 + threadIdx.x;
  if (i < 32) y[i] = y[i + 32] = 0;  // race
  __syncthreads();
  atomicAdd(y + threadIdx.x, x[i]);  // race
}
