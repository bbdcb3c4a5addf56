// Garbage reaches an address.
// grid: 1
// block: 64
// extra: scratch

extern "C" __global__ void kernel(float *y, const float *x, int *t) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[t[i]];  // uninitialized_read
}
