// grid: 1
// block: 64
extern "C" __global__ void kernel(float *y, const float *x) {
  __shared__ float total[2];
  if (threadIdx.x < 2) total[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  float mine = 0.f;
  if (threadIdx.x == 0) mine = total[blockIdx.x];  // race
  total[blockIdx.y] = 0.f;  // race
  __syncthreads();
  y[threadIdx.x] = mine + total[blockIdx.z];
}
