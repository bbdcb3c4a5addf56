// y = x, with zeros above the diagonal.
__global__ void causal(float *y, const float *x, int n) {
  const int row = blockIdx.x, tile = 8;
  for (int col = threadIdx.x; col < n; col += blockDim.x) {
    const bool is_kept = col / tile <= row / tile;
    y[row * n + col] = is_kept ? x[row * n + col] : 0.f;
  }
}
