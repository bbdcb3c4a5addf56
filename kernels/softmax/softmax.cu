#include <cfloat>

#include "kernels/common/warp.cuh"

// The greatest value so far, and the sum of exp(value - greatest).
struct Running {
  float greatest, sum;
};

__device__ __forceinline__ Running merge(Running a, Running b) {
  const float greatest = fmaxf(a.greatest, b.greatest);
  return {greatest, a.sum * __expf(a.greatest - greatest) + b.sum * __expf(b.greatest - greatest)};
}

// One warp per row. A single pass finds both the maximum and the sum.
extern "C" __global__ void softmax(float *__restrict__ y, const float *__restrict__ x, int rows, int cols) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp;
  const int lane = threadIdx.x % kWarp;
  if (row >= rows) return;
  x += size_t(row) * cols;
  y += size_t(row) * cols;

  // Starting from -inf, a masked column, or two lanes with no column, would merge into a NaN.
  Running own = {-FLT_MAX, 0.f};
  for (int col = lane; col < cols; col += kWarp) own = merge(own, {x[col], 1.f});
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    const float greatest = __shfl_xor_sync(kAllLanes, own.greatest, distance);
    own = merge(own, {greatest, __shfl_xor_sync(kAllLanes, own.sum, distance)});
  }
  const float scale = 1.f / own.sum;
  for (int col = lane; col < cols; col += kWarp) y[col] = __expf(x[col] - own.greatest) * scale;
}
