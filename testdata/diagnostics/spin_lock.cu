// Lanes take turns under a lock.
// grid: 1
// block: 64
// gives: x.sum() + 0 * x

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ int lock;
  __shared__ float total;
  if (i == 0) lock = 0, total = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1)) {
  }
  __threadfence_block();
  total += x[i];
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  y[i] = total;
}
