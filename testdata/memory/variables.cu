__constant__ float taps[4];
__device__ int launches;

extern "C" __global__ void filter(float *y, const float *x) {
  y[threadIdx.x] = taps[0] * x[threadIdx.x] + taps[1] * x[threadIdx.x + 1];
  if (threadIdx.x == 0) ++launches;
}
