// __syncwarp is not enough between warps.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  s[i] = x[i];  // race
  __syncwarp();
  y[i] = s[i ^ 32];  // race
}
