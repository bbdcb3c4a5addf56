// __syncwarp is enough within a warp.
// grid: 1
// block: 64
// gives: x[i ^ 1]

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  s[i] = x[i];
  __syncwarp();
  y[i] = s[i ^ 1];
}
