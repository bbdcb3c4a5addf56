// Lanes recurse to different depths.
// grid: 1
// block: 64
// gives: array([0, 1, 1, 2, 3, 5, 8, 13])[i % 8] + x

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = fibonacci(i % 8) + x[i];
}
