#include "kernels/common/warp.cuh"

// One block per row. The row is read from global memory once, and kept in shared memory.
extern "C" __global__ void layer_norm(float *__restrict__ y, const float *__restrict__ x,
                                      const float *__restrict__ gain, const float *__restrict__ bias, int cols,
                                      float eps) {
  extern __shared__ float row[];
  x += size_t(blockIdx.x) * cols;
  y += size_t(blockIdx.x) * cols;

  float sum = 0.f;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) sum += row[col] = x[col];
  const float mean = block_sum(sum) / cols;

  float squares = 0.f;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) squares += (row[col] - mean) * (row[col] - mean);
  const float scale = rsqrtf(block_sum(squares) / cols + eps);

  for (int col = threadIdx.x; col < cols; col += blockDim.x) y[col] = (row[col] - mean) * scale * gain[col] + bias[col];
}
