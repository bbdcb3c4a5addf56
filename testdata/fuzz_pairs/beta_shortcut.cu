// y = alpha x + beta y, with a short cut for alpha == 0 that forgets beta.
// args: y: inout f32[64]; x: in f32[64]; alpha: f32; beta: f32
// reference: 1 x 64
// kernel: 1 x 64
// finding: wrong_value

__global__ void reference(float *y, const float *x, float alpha, float beta) {
  y[threadIdx.x] = alpha * x[threadIdx.x] + beta * y[threadIdx.x];
}

template <bool BUG> __global__ void kernel(float *y, const float *x, float alpha, float beta) {
  float old = y[threadIdx.x];
  y[threadIdx.x] = alpha == 0 ? (BUG ? old : beta * old) : fmaf(alpha, x[threadIdx.x], beta * old);  // here
}
