// Everyone waits for a flag that nobody sets.
// grid: 1
// block: 64
// extra: zeros

extern "C" __global__ void kernel(float *y, const float *x, int *t) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  while (*(volatile int *)t == 0) {}  // timeout
  y[i] = x[i];
}
