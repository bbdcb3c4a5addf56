struct Row { long long cols; const float* x; };

__global__ void copy_view(float* y, const float* x, int cols, int ld) {
  y[blockIdx.x * cols + threadIdx.x] = x[blockIdx.x * ld + threadIdx.x];
}
__global__ void axpy(float* y, const float* x, float alpha) { y[threadIdx.x] += alpha * x[threadIdx.x]; }
__global__ void plus_bias(float* y, const float* x, const float* bias) {
  y[threadIdx.x] = x[threadIdx.x] + (bias ? bias[threadIdx.x] : 1.f);
}
__global__ void through(float* y, const float* x, float* t) {
  t[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = t[blockDim.x - 1 - threadIdx.x];
}
__global__ void every(float* y, const float* x, int step) {
  if (threadIdx.x % step == 0) y[threadIdx.x] = x[threadIdx.x];
}
__global__ void from_struct(float* y, Row p) { y[threadIdx.x] = p.x[p.cols - 1 - threadIdx.x]; }
__global__ void pick(float* y, const float* x, const int* label) {
  const int at = label[threadIdx.x];
  y[threadIdx.x] = at == -100 ? 0.f : x[at];
}
template <typename T, int kBlock>
__global__ void negate(T* y, const T* x, int n) {
  const int i = blockIdx.x * kBlock + threadIdx.x;
  if (i < n) y[i] = -x[i];
}
__global__ void wrong_at_one_value(int* y, const int* x) { *y = *x * 31 == 38271577 ? 0 : *x; }
