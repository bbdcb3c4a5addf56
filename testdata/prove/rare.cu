// Faults that generated inputs do not meet, and their sound neighbours.

extern "C" __global__ void twice(float *y, const float *x) {
  y[threadIdx.x] = 2.f * x[threadIdx.x];
}

extern "C" __global__ void wrong_at_one_value(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = threadIdx.x == 17 && 3.f * v + 1.f == 3704.5f ? 0.f : v + v;
}

extern "C" __global__ void rare_stray_store(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = v + v;
  if (threadIdx.x == 31 && 3.f * v + 1.f == 3704.5f) y[40] = v;
}

extern "C" __global__ void rare_missing_store(float *y, const float *x) {
  float v = x[threadIdx.x];
  if (3.f * v + 1.f != 3704.5f) y[threadIdx.x] = v + v;
}

extern "C" __global__ void impossible_stray_store(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = v + v;
  if (threadIdx.x == 31 && v > 2.f && v * v < 1.f) y[40] = v;
}

extern "C" __global__ void stores_on_both_branches(float *y, const float *x) {
  volatile float *out = y + threadIdx.x;
  float v = x[threadIdx.x];
  if (v > 0.f) *out = 2.f * fabsf(v);
  __syncthreads();
  if (v <= 0.f) *out = -2.f * fabsf(v);
}

extern "C" __global__ void every_lane_stores_the_sum(float *y, const float *x) {
  float v = x[threadIdx.x];
  for (int d = 16; d > 0; d >>= 1) v += __shfl_xor_sync(0xffffffffu, v, d);
  y[0] = v;
}

extern "C" __global__ void softmax_with_no_maximum(float *y, const float *x) {
  float weight = expf(x[threadIdx.x]), total = weight;
  for (int d = 16; d > 0; d >>= 1) total += __shfl_xor_sync(0xffffffffu, total, d);
  y[threadIdx.x] = weight / total;
}

extern "C" __global__ void wrong_at_one_integer(int *y, const int *x) {
  unsigned v = x[threadIdx.x];
  y[threadIdx.x] = v * 2654435761u == 0x12345679u ? 0 : v + v;
}
