// Each lane loops a different number of times, and skips some rounds.
// grid: 1
// block: 64
// gives: cumsum(maximum(x, 0)) - maximum(x, 0)

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float total = 0;
  for (int j = 0; j < i; ++j) {
    if (x[j] < 0) continue;
    total += x[j];
  }
  y[i] = total;
}
