// Each half of a warp synchronises alone, and stays within itself.
// grid: 1
// block: 64
// gives: x[i ^ 1]

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  s[i] = x[i];
  __syncwarp(i & 16 ? 0xffff0000 : 0xffff);
  y[i] = s[i ^ 1];
}
