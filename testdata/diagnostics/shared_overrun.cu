// The stray write would land in the next shared array.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float first[63], second[64];
  second[i] = 1;
  first[i] = x[i];  // out_of_bounds_write
  __syncthreads();
  y[i] = first[i / 2] + second[i / 2];
}
