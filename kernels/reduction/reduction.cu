#include "kernels/common/warp.cuh"

extern "C" __global__ void sum_serial(float *total, const float *x, int n) {
  float sum = 0.f;
  for (int i = 0; i < n; ++i) sum += x[i];
  *total = sum;
}

// A grid-stride loop of 16-byte loads, shuffles within each block, and one atomic add per block.
extern "C" __global__ void sum_shuffle(float *total, const float *__restrict__ x, int n) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int quads = n / 4;
  float sum = 0.f;
  for (int i = thread; i < quads; i += gridDim.x * blockDim.x) {
    const float4 quad = reinterpret_cast<const float4 *>(x)[i];
    sum += (quad.x + quad.y) + (quad.z + quad.w);
  }
  if (thread < n % 4) sum += x[4 * quads + thread];
  sum = block_sum(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}
