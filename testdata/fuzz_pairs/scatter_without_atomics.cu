// An embedding's gradient, where two rows may share a token.
// args: y: inout f32[300, 4]; g: in f32[3, 4]; token: in s32[3]
// assume: 0 <= token < 300
// reference: 1 x 4
// kernel: 3 x 4
// finding: race

__global__ void reference(float *y, const float *g, const int *token) {
  for (int r = 0; r < 3; ++r) y[4 * token[r] + threadIdx.x] += g[4 * r + threadIdx.x];
}

template <bool BUG> __global__ void kernel(float *y, const float *g, const int *token) {
  float *cell = y + 4 * token[blockIdx.x] + threadIdx.x, v = g[4 * blockIdx.x + threadIdx.x];
  if (BUG) *cell += v;  // here
  else atomicAdd(cell, v);
}
