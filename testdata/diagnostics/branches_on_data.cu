// Each lane stores from one of three branches.
// grid: 1
// block: 64
// gives: where(x > 2, x * x[::-1], where(x < -2, x[i ^ 1], 7))

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (x[i] > 2) {
    y[i] = x[i] * x[63 - i];
  } else if (x[i] < -2) {
    y[i] = x[i ^ 1];
  } else {
    y[i] = 7;
  }
}
