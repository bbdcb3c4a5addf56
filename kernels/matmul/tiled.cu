// c = a · b. Each block computes a kTile × kTile piece of c, and each thread a 4 × 4 piece of that in registers.
template <int kTile, int kDepth>
__global__ void matmul(float *__restrict__ c, const float *__restrict__ a, const float *__restrict__ b, int m, int n,
                       int k) {
  constexpr int kSide = kTile / 4;
  __shared__ float a_tile[kDepth][kTile + 1];  // Transposed, and padded against bank conflicts.
  __shared__ float b_tile[kDepth][kTile];
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  const int ty = threadIdx.x / kSide, tx = threadIdx.x % kSide;

  float sum[4][4] = {};
  for (int base = 0; base < k; base += kDepth) {
    for (int i = threadIdx.x; i < kTile * kDepth; i += kSide * kSide) {
      const int row = top + i / kDepth, inner = base + i % kDepth;
      a_tile[i % kDepth][i / kDepth] = row < m && inner < k ? a[row * k + inner] : 0.f;
    }
    for (int i = threadIdx.x; i < kTile * kDepth; i += kSide * kSide) {
      const int inner = base + i / kTile, col = left + i % kTile;
      b_tile[i / kTile][i % kTile] = inner < k && col < n ? b[inner * n + col] : 0.f;
    }
    __syncthreads();
#pragma unroll
    for (int p = 0; p < kDepth; ++p)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) sum[i][j] += a_tile[p][ty + i * kSide] * b_tile[p][tx + j * kSide];
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) {
      const int row = top + ty + i * kSide, col = left + tx + j * kSide;
      if (row < m && col < n) c[row * n + col] = sum[i][j];
    }
}
