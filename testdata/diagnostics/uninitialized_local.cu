// One element of a private array is never set.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float own[8];
  for (int j = 0; j < (int)gridDim.x + 6; ++j) own[j] = x[j];
  y[i] = own[i % 8];  // uninitialized_read
}
