// Another warp's value is read with no barrier.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  s[i] = x[i];  // race
  y[i] = s[63 - i];  // race
}
