// Atomic additions may come in any order.
// grid: 1
// block: 64
// gives: x.reshape(16, 4).sum(0)[i % 4]

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[4];
  if (i < 4) s[i] = 0;
  __syncthreads();
  atomicAdd(&s[i % 4], x[i]);
  __syncthreads();
  y[i] = s[i % 4];
}
