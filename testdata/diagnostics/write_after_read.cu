// A value is overwritten while another warp may still need it.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[64];
  s[i] = x[i];
  __syncthreads();
  float v = s[63 - i];  // race
  s[i] = v + 1;  // race
  __syncthreads();
  y[i] = s[i];
}
