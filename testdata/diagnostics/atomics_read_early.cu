// The last thread to add reads the total, but others may not have added yet.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s;
  if (i == 0) s = 0;
  y[i] = 0;
  __syncthreads();
  atomicAdd(&s, x[i]);  // race
  if (i == 63) y[i] = s;  // race
}
