// The same with no fence.
// grid: 4
// block: 16
// extra: zeros

extern "C" __global__ void kernel(float *y, const float *x, int *t) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ bool is_last;
  if (i) y[i] = 0;
  t[1 + i] = x[i];  // race
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(t, 1) == gridDim.x - 1;
  __syncthreads();
  if (is_last && threadIdx.x == 0) {
    float total = 0;
    for (int j = 0; j < 64; ++j) total += t[1 + j];  // race
    y[0] = total;
  }
}
