// Kernels that are timed. The matmul and the softmax are in numba_kernels.py too, line for line.

constexpr int TILE = 16;

extern "C" __global__ void matmul(float *c, const float *a, const float *b, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
  float total = 0;
  for (int base = 0; base < n; base += TILE) {
    left[ty][tx] = a[row * n + base + tx];
    right[ty][tx] = b[(base + ty) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; ++k) total += left[ty][k] * right[k][tx];
    __syncthreads();
  }
  c[row * n + column] = total;
}

constexpr int THREADS = 128;

extern "C" __global__ void softmax(float *y, const float *x, int columns) {
  __shared__ float partial[THREADS];
  int t = threadIdx.x;
  x += blockIdx.x * columns;
  y += blockIdx.x * columns;
  float top = x[0];
  for (int c = t; c < columns; c += THREADS) top = fmaxf(top, x[c]);
  partial[t] = top;
  __syncthreads();
  for (int step = THREADS / 2; step; step /= 2) {
    if (t < step) partial[t] = fmaxf(partial[t], partial[t + step]);
    __syncthreads();
  }
  top = partial[0];
  __syncthreads();
  float total = 0;
  for (int c = t; c < columns; c += THREADS) total += expf(x[c] - top);
  partial[t] = total;
  __syncthreads();
  for (int step = THREADS / 2; step; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
    __syncthreads();
  }
  total = partial[0];
  for (int c = t; c < columns; c += THREADS) y[c] = expf(x[c] - top) / total;
}

extern "C" __global__ void one_thread(float* y, const float* x, int n) {
  float state = 0.f;
  for (int i = 0; i < n; i++) {
    state = x[i] > 0.f ? 0.5f * state + x[i] : 0.25f * state;
    y[i] = state;
  }
}
