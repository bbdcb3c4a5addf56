// The sum takes values from lanes that have left.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = 0;
  if (i >= 50) return;
  float v = x[i];
  for (int d = 16; d; d /= 2) v += __shfl_down_sync(0xffffffff, v, d);  // undefined_value
  if (i % 32 == 0) y[i] = v;
}
