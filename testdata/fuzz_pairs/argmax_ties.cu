// The first index of the maximum. The shuffle forgets to prefer the lower index.
// args: y: out s32[2]; x: in f32[2, 64]
// reference: 1 x 2
// kernel: 2 x 32
// finding: wrong_value

__global__ void reference(int *y, const float *x) {
  x += 64 * threadIdx.x;
  int best = 0;
  float top = x[0];
  for (int c = 1; c < 64; ++c)
    if (x[c] > top) top = x[c], best = c;
  y[threadIdx.x] = best;
}

template <bool BUG> __global__ void kernel(int *y, const float *x) {
  x += 64 * blockIdx.x;
  int best = threadIdx.x + (x[threadIdx.x + 32] > x[threadIdx.x] ? 32 : 0);
  float top = x[best];
  for (int d = 16; d > 0; d >>= 1) {
    float other = __shfl_down_sync(0xffffffffu, top, d);
    int index = __shfl_down_sync(0xffffffffu, best, d);
    if (other > top || (!BUG && other == top && index < best)) top = other, best = index;
  }
  if (threadIdx.x == 0) y[blockIdx.x] = best;  // here
}
