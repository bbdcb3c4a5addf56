// The first block waits for the second.
// grid: 2
// block: 32
// extra: zeros
// gives: where(i < 32, x[0], 0)

extern "C" __global__ void kernel(float *y, const float *x, int *t) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (blockIdx.x == 0) {
    while (*(volatile int *)t == 0) {
    }
    __threadfence();
    y[i] = t[1];
  } else {
    if (i == 32) {
      t[1] = x[0];
      __threadfence();
      *(volatile int *)t = 1;
    }
    y[i] = 0;
  }
}
