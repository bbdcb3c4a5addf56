// All threads read what thread 0 is about to change, and only it uses the value.
// grid: 1
// block: 64
// gives: x[0] + 1 + 0 * x

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ volatile float s[1];
  if (i == 0) s[0] = x[0];
  __syncthreads();
  float v = s[0];
  if (i == 0) s[0] = v + 1;
  __syncthreads();
  y[i] = s[0];
}
