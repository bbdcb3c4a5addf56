// One thread fails an assertion.
// grid: 1
// block: 64

#include <cassert>

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  assert(i != 17);  // crash
  y[i] = x[i];
}
