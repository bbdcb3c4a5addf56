__global__ void clear(float* y) { y[threadIdx.x] = 0.f; }

__global__ void add_into(float* total, const float* x) {
  atomicAdd(total, x[threadIdx.x]);  // reads the total
}

__global__ void scale(float* y, const float* x, float factor) {
  y[threadIdx.x] = factor * x[threadIdx.x];  // reads x
}

__global__ void keep_positive(float* y, const float* x) {
  if (x[threadIdx.x] > 0.f) y[threadIdx.x] = x[threadIdx.x];
}

__global__ void reverse(float* y, const float* x) { y[threadIdx.x] = x[blockDim.x - 1 - threadIdx.x]; }
