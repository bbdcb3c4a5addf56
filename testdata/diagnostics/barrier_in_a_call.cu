// A barrier inside a function that is not inlined.
// grid: 1
// block: 64
// gives: x[::-1]

__device__ __noinline__ float mirrored(float v) {
  __shared__ float s[64];
  s[threadIdx.x] = v;
  __syncthreads();
  return s[63 - threadIdx.x];
}

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = mirrored(x[i]);
}
