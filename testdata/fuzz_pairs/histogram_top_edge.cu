// A histogram of [0, 1], where exactly 1 falls past the last bin.
// args: y: out s32[16] = 0; x: in f32[96]
// assume: 0 <= x <= 1
// reference: 1 x 1
// kernel: 1 x 32
// finding: out_of_bounds_write

__global__ void reference(int *y, const float *x) {
  for (int i = 0; i < 96; ++i) ++y[min(int(x[i] * 16), 15)];
}

template <bool BUG> __global__ void kernel(int *y, const float *x) {
  __shared__ int bins[16];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < 96; i += 32) {
    int bin = x[i] * 16;
    atomicAdd(&bins[BUG ? bin : min(bin, 15)], 1);  // here
  }
  __syncthreads();
  if (threadIdx.x < 16) y[threadIdx.x] = bins[threadIdx.x];
}
