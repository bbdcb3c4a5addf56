template <typename T>
__global__ void transpose_plain(T *y, const T *x, int rows, int cols) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < rows * cols) y[i % cols * rows + i / cols] = x[i];
}

constexpr int kTile = 32;

// Going through shared memory lets both the loads and the stores coalesce.
template <typename T>
__global__ void transpose_tiled(T *__restrict__ y, const T *__restrict__ x, int rows, int cols) {
  __shared__ T tile[kTile][kTile + 1];  // The extra column avoids bank conflicts.
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  for (int i = threadIdx.y; i < kTile; i += blockDim.y)
    if (top + i < rows && left + threadIdx.x < cols) tile[i][threadIdx.x] = x[(top + i) * cols + left + threadIdx.x];
  __syncthreads();
  for (int i = threadIdx.y; i < kTile; i += blockDim.y)
    if (left + i < cols && top + threadIdx.x < rows) y[(left + i) * rows + top + threadIdx.x] = tile[threadIdx.x][i];
}
