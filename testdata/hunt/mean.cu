// y[r] is the mean of row r.

static __device__ float quotient(float a, int b) { return a / b; }

__global__ void reference(float *y, const float *x, int cols) {
  float sum = 0.f;
  for (int c = 0; c < cols; ++c) sum += x[threadIdx.x * cols + c];
  y[threadIdx.x] = quotient(sum, cols);
}

__global__ void mean(float *y, const float *x, int cols) {
  const float *row = x + threadIdx.x * cols;
  float sum = 0.f;
  for (int pair = 0; pair != cols >> 1; ++pair) sum += row[2 * pair] + row[2 * pair + 1];
  y[threadIdx.x] = quotient(sum, cols);
}
