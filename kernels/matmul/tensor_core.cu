#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

constexpr int kFragment = 16, kTile = 32, kPitch = kTile + 8;  // The padding avoids bank conflicts.

// Fills a tile from a matrix, with zeros beyond its edges.
__device__ void stage(half (*tile)[kPitch], const half *matrix, int top, int left, int rows, int cols) {
  for (int i = threadIdx.x; i < kTile * kTile; i += blockDim.x) {
    const int row = top + i / kTile, col = left + i % kTile;
    tile[i / kTile][i % kTile] = row < rows && col < cols ? matrix[row * cols + col] : half(0.f);
  }
}

// c = a · b, accumulated in f32. Four warps each compute a quarter of the block's tile.
extern "C" __global__ void matmul(float *__restrict__ c, const half *__restrict__ a, const half *__restrict__ b, int m,
                                  int n, int k) {
  __shared__ alignas(32) half a_tile[kTile][kPitch], b_tile[kTile][kPitch];
  __shared__ alignas(32) float c_tile[kTile][kTile];
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  const int warp = threadIdx.x / 32, warp_row = warp / 2 * kFragment, warp_col = warp % 2 * kFragment;

  wmma::fragment<wmma::matrix_a, kFragment, kFragment, kFragment, half, wmma::row_major> a_part;
  wmma::fragment<wmma::matrix_b, kFragment, kFragment, kFragment, half, wmma::row_major> b_part;
  wmma::fragment<wmma::accumulator, kFragment, kFragment, kFragment, float> sum;
  wmma::fill_fragment(sum, 0.f);
  for (int base = 0; base < k; base += kTile) {
    stage(a_tile, a, top, base, m, k);
    stage(b_tile, b, base, left, k, n);
    __syncthreads();
    for (int p = 0; p < kTile; p += kFragment) {
      wmma::load_matrix_sync(a_part, &a_tile[warp_row][p], kPitch);
      wmma::load_matrix_sync(b_part, &b_tile[p][warp_col], kPitch);
      wmma::mma_sync(sum, a_part, b_part, sum);
    }
    __syncthreads();
  }

  wmma::store_matrix_sync(&c_tile[warp_row][warp_col], sum, kTile, wmma::mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < kTile * kTile; i += blockDim.x) {
    const int row = top + i / kTile, col = left + i % kTile;
    if (row < m && col < n) c[row * n + col] = c_tile[i / kTile][i % kTile];
  }
}
