// The last cell is left out.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < 63) y[i] = x[i];  // unwritten_output
}
