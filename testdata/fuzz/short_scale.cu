// Wrong from cell REACH on. The header is not declared, so a reproducer has to find it.
#include "detail/reach.h"

extern "C" __global__ void scale(float *y, const float *x, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = x[i] * (i < REACH ? 3.f : 1.f);
}
