// The block that finishes last sums what all have fenced.
// grid: 4
// block: 16
// extra: zeros
// gives: where(i == 0, x.sum(), 0)

extern "C" __global__ void kernel(float *y, const float *x, int *t) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ bool is_last;
  y[i] = 0;
  t[1 + i] = x[i];
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(t, 1) == gridDim.x - 1;
  __syncthreads();
  if (is_last && threadIdx.x == 0) {
    __threadfence();
    float total = 0;
    for (int j = 0; j < 64; ++j) total += t[1 + j];
    y[0] = total;
  }
}
