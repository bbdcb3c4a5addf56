// Kernels with one sort of fault each, which a mechanical repair mends.

__global__ void add(float *y, const float *x, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float a = x[i];
  float b = x[count - 1 - i];
  y[i] = a + b;
}

__global__ void transpose(float *y, const float *x, int rows, int cols) {
  int r = blockIdx.y * 8 + threadIdx.y, c = blockIdx.x * 8 + threadIdx.x;
  __shared__ float tile[8][8];
  tile[threadIdx.y][threadIdx.x] = x[r * cols + c];
  __syncthreads();
  y[c * rows + r] = tile[threadIdx.y][threadIdx.x];
}

__global__ void total(float *y, const float *x) {
  __shared__ float part[64];
  int t = threadIdx.x;
  part[t] = x[t];
  for (int step = 32; step > 0; step >>= 1) {
    if (t < step) {
      part[t] += part[t + step];
    }
  }
  if (t == 0) y[0] = part[0];
}

__global__ void scan(float *y, const float *x) {
  __shared__ float sums[64];
  int t = threadIdx.x;
  sums[t] = x[t];
  __syncthreads();
  for (int step = 1; step < 64; step *= 2) {
    sums[t] += t >= step ? sums[t - step] : 0.f;
    __syncthreads();
  }
  y[t] = sums[t];
}

__global__ void reverse(float *y, const float *x, int n) {
  __shared__ float staged[64];
  int t = threadIdx.x;
  if (t < n) {
    staged[t] = x[t];
    __syncthreads();
  }
  __syncthreads();
  if (t < n) y[t] = staged[n - 1 - t];
}

__global__ void one_too_many(float *y, const float *x, int n) {
  for (int i = threadIdx.x; i <= n; i += blockDim.x) y[i] = 2 * x[i];
}
