// The upper half of the array is read and then masked.
// grid: 1
// block: 64
// gives: where(i < 32, x, 0)

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ volatile float s[64];
  if (i < 32) s[i] = x[i];
  __syncthreads();
  float v = s[i];
  y[i] = i < 32 ? v : 0;
}
