// With fewer than five steps, the lanes do not all have the same sum.
template <int kSteps>
__global__ void dot(float *y, const float *a, const float *b) {
  const int i = blockIdx.x * 32 + threadIdx.x;
  float sum = fmaf(a[i], b[i], __shfl_xor_sync(0xffffffffu, a[i] * b[i], 1));
  for (int step = 1; step < kSteps; ++step) sum += __shfl_xor_sync(0xffffffffu, sum, 1 << step);
  y[blockIdx.x] = sum;
}
