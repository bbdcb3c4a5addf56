// Each half of a warp synchronises alone, and reads from the other.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  s[i] = x[i];  // race
  __syncwarp(i & 16 ? 0xffff0000 : 0xffff);
  y[i] = s[i ^ 16];  // race
}
