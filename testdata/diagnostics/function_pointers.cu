// Lanes call different functions through a table in constant memory.
// grid: 1
// block: 64
// gives: where(i % 2, -x, 2 * x)

__device__ float twice(float v) { return 2 * v; }
__device__ float negated(float v) { return -v; }
__constant__ float (*table[2])(float) = {twice, negated};

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = table[i % 2](x[i]);
}
