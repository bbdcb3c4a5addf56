// Every thread stores one value, and reads it back.
// grid: 1
// block: 64
// gives: x[0] + x

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ volatile float s;
  s = x[0];
  y[i] = s + x[i];
}
