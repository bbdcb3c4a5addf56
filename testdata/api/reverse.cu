// y = x reversed and scaled, through shared memory.

__global__ void right(float *y, const float *x, float scale, int n) {
  __shared__ float tile[128];
  int i = threadIdx.x;
  if (i < n) tile[i] = x[i];
  __syncthreads();
  if (i < n) y[i] = scale * tile[n - 1 - i];
}

__global__ void racy(float *y, const float *x, float scale, int n) {
  __shared__ float tile[128];
  int i = threadIdx.x;
  if (i < n) tile[i] = x[i];
  if (i < n) y[i] = scale * tile[n - 1 - i];
}
