// GELU with 0.044715 mistyped as 0.04471.
// args: y: out f32[64]; x: in f32[64]
// reference: 1 x 64
// kernel: 1 x 64
// finding: wrong_value

__global__ void reference(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = v / (1 + expf(-1.5957691216f * v * (1 + (BUG ? 0.04471f : 0.044715f) * v * v)));  // here
}
