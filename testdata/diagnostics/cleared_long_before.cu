// grid: 2
// block: 32
// The first block's atomics come between its stores and the second block's atomics.
extern "C" __global__ void kernel(float *y, const float *x) {
  if (blockIdx.x == 0) {
    y[threadIdx.x] = y[threadIdx.x + 32] = 0;  // race
    atomicAdd(y + threadIdx.x, x[threadIdx.x]);
  }
  __syncthreads();
  if (blockIdx.x == 1) atomicAdd(y + threadIdx.x, x[threadIdx.x + 32]);  // race
}
