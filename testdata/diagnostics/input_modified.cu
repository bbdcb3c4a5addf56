// The kernel uses its input as scratch space.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  const_cast<float *>(x)[i] *= 2;  // input_modified
  y[i] = x[i];
}
