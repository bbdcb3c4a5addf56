// The reader comes first in the code, which also looks like an uninitialised read.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[1];
  if (i >= 32) y[i] = s[0];  // race
  __syncwarp();
  if (i == 0) s[0] = x[0];  // race
  if (i < 32) y[i] = 0;
}
