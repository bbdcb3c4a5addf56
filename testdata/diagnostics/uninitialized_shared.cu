// The upper half of the array is used.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  if (i < 32) s[i] = x[i];
  __syncthreads();
  y[i] = s[i];  // uninitialized_read
}
