// Softplus, whose exponential overflows from 89 up.
// args: y: out f32[64]; x: in f32[64]
// reference: 1 x 64
// kernel: 1 x 64
// finding: special_value

__global__ void reference(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = fmaxf(v, 0) + log1pf(expf(-fabsf(v)));
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float v = x[threadIdx.x];
  y[threadIdx.x] = !BUG && v > 20 ? v : log1pf(expf(v));  // here
}
