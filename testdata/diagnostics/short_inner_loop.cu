// grid: 1
// block: 64
// gives: x * 96
extern "C" __global__ void kernel(float *y, const float *x) {
  float sum = 0.f;
#pragma unroll 1
  for (int round = 0; round < 16; ++round)
    for (int step = 1; step < blockDim.x; step *= 2) sum += x[threadIdx.x];
  y[threadIdx.x] = sum;
}
