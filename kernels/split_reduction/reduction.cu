#include "kernels/common/warp.cuh"

// Each block sums its share of x. Launched again on one block, it sums those sums:
// unlike atomicAdd, two launches give the same bits every time.
__global__ void block_sums(float* __restrict__ sums, const float* __restrict__ x, int n) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const float4* quads = reinterpret_cast<const float4*>(x);
  float sum = 0.f;
  for (int i = thread; i < n / 4; i += gridDim.x * blockDim.x) {
    const float4 quad = quads[i];
    sum += (quad.x + quad.y) + (quad.z + quad.w);
  }
  if (thread < n % 4) sum += x[n - 1 - thread];
  sum = block_sum(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
