#include <cuda_bf16.h>

__global__ void softplus(float *y, const float *x) {
  const float value = x[threadIdx.x];
  y[threadIdx.x] = fmaxf(value, 0.f) + log1pf(expf(-fabsf(value)));
}

__global__ void elu(float *y, const float *x) {
  const float value = x[threadIdx.x];
  y[threadIdx.x] = value > 0.f ? value : expm1f(value);
}

__global__ void swiglu(__nv_bfloat16 *y, const __nv_bfloat16 *gate, const __nv_bfloat16 *up) {
  const float value = (float)gate[threadIdx.x];
  const float silu = value / (1.f + expf(-value));
  y[threadIdx.x] = silu * (float)up[threadIdx.x];
}
