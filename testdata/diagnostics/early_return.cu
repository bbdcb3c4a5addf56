// Threads that have left are not waited for, even if they store first.
// grid: 1
// block: 64
// gives: where(i < 40, x[39 - i], 0)

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[40];
  if (i >= 40) {
    y[i] = 0;
    return;
  }
  s[i] = x[i];
  __syncthreads();
  y[i] = s[39 - i];
}
