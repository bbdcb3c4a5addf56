// Threads with nothing to store all write a slot that nobody reads.
// grid: 1
// block: 64
// gives: x[i % 32]

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[33];
  s[min(i, 32)] = x[i];
  __syncthreads();
  y[i] = s[i % 32];
}
