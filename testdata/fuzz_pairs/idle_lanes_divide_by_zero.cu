// A wrong factor. That idle lanes compute 0 / 0 must not excuse it.
// finding: wrong_value
// args: y: out f32[24]; x: in f32[24]
// kernel: 1 x 32
// reference: 1 x 24

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float value = threadIdx.x < 24 ? x[threadIdx.x] : 0;
  bool is_set = __shfl_sync(~0u, __fdiv_rn(value, value), threadIdx.x) > 0.5f;
  if (threadIdx.x < 24) y[threadIdx.x] = is_set * value * (BUG ? 3 : 2);  // here
}

__global__ void reference(float *y, const float *x) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
