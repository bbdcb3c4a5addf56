// Quantisation that rounds ties away from zero, not to even.
// args: y: out s8[64]; x: in f32[64]; scale: f32 = 4
// reference: 1 x 64
// kernel: 1 x 64
// finding: wrong_value

__global__ void reference(signed char *y, const float *x, float scale) {
  y[threadIdx.x] = fminf(fmaxf(nearbyintf(x[threadIdx.x] * scale), -128), 127);
}

template <bool BUG> __global__ void kernel(signed char *y, const float *x, float scale) {
  float v = x[threadIdx.x] * scale;
  y[threadIdx.x] = max(-128, min(127, BUG ? int(roundf(v)) : __float2int_rn(v)));  // here
}
