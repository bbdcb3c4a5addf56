// A variance taken in one pass, which rounds to below zero on a level row.
// finding: special_value
// args: scale: out f32[16]; x: in f32[16, 7]
// kernel: 1 x 16
// reference: 1 x 16

template <bool BUG> __global__ void kernel(float *scale, const float *x) {
  float sum = 0, squares = 0;
  for (int j = 0; j < 7; ++j) {
    float value = x[threadIdx.x * 7 + j] - (BUG ? 0 : x[threadIdx.x * 7]);
    sum += value, squares += value * value;
  }
  float mean = sum / 7, variance = squares / 7 - mean * mean;
  scale[threadIdx.x] = rsqrtf((BUG ? variance : fmaxf(variance, 0)) + 1e-5f);  // here
}

__global__ void reference(float *scale, const float *x) {
  float mean = 0, squares = 0;
  x += threadIdx.x * 7;
  for (int j = 0; j < 7; ++j) mean += x[j] / 7;
  for (int j = 0; j < 7; ++j) squares += (x[j] - mean) * (x[j] - mean);
  scale[threadIdx.x] = rsqrtf(squares / 7 + 1e-5f);
}
