// Lanes of one warp are not in lock step, even on volatile memory.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ volatile float s[64];
  s[i] = x[i];  // race
  y[i] = s[i ^ 1];  // race
}
