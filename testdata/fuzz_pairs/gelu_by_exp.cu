// GELU through one exponential, which is inf / inf for large inputs.
// args: y: out f32[64]; x: in f32[64]
// reference: 1 x 64
// kernel: 1 x 64
// finding: special_value

__global__ void reference(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float v = x[threadIdx.x], e = __expf(1.5957691216f * v * (1 + 0.044715f * v * v));
  y[threadIdx.x] = BUG ? v * e / (e + 1) : v - v / (e + 1);  // here
}
