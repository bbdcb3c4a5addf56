// After all store one value, one thread changes it.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ volatile float s;
  s = x[0];  // race
  if (i == 0) s = x[1];  // race
  __syncthreads();
  y[i] = s;
}
