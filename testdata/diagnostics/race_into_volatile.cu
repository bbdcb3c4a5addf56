// grid: 1
// block: 64
extern "C" __global__ void kernel(float *y, const float *x) {
  __shared__ float first;
  if (threadIdx.x == 0) first = x[0];  // race
  volatile float seen = first;  // race
  y[threadIdx.x] = x[threadIdx.x];
}
