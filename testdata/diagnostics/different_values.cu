// Two threads store different values in one cell.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = 0;
  __syncthreads();
  y[i / 2] = x[i];  // race
}
