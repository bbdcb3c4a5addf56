// grid: 5
// block: 64
// extra: zeros
// gives: 5 + 0 * i
extern "C" __global__ void kernel(float *y, const float *x, int *t) {
  __shared__ int was_held;
  for (bool waiting = true; waiting;) {
    if (threadIdx.x == 0) was_held = atomicCAS(&t[64], 0, 1), __threadfence();
    __syncthreads();
    waiting = was_held;
    __syncthreads();
  }
  y[threadIdx.x] = ++t[threadIdx.x];
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) atomicExch(&t[64], 0);
}
