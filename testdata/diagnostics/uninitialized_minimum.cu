// NaN and large garbage both vanish in a minimum.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  if (i < 32) s[i] = x[i];
  __syncthreads();
  y[i] = fminf(s[i], -10.f);  // uninitialized_read
}
