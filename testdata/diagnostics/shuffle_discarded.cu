// The lane that gets an undefined value does not use it.
// grid: 1
// block: 64
// gives: where((i < 50) & (i % 2 == 0), x[i | 1], 0)

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = 0;
  if (i >= 50) return;
  float v = __shfl_down_sync(0xffffffff, x[i], 1);
  if (i % 2 == 0) y[i] = v;
}
