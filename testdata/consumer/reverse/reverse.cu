#include <block_limits.h>

__global__ void reverse(float *y, const float *x, int n) {
  __shared__ float row[MOST_THREADS];
  row[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = row[n - 1 - threadIdx.x];
}
