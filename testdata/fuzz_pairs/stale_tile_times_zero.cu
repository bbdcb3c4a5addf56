// A dot product whose padding is uninitialised, and only multiplied by zero.
// args: y: out f32[1]; a: in f32[40]; b: in f32[40]
// reference: 1 x 1
// kernel: 1 x 64
// finding: uninitialized_read

__global__ void reference(float *y, const float *a, const float *b) {
  float total = 0;
  for (int i = 0; i < 40; ++i) total += a[i] * b[i];
  *y = total;
}

template <bool BUG> __global__ void kernel(float *y, const float *a, const float *b) {
  __shared__ float left[64], right[64];
  int t = threadIdx.x;
  left[t] = t < 40 ? a[t] : 0;
  if (!BUG || t < 40) right[t] = t < 40 ? b[t] : 0;
  __syncthreads();
  if (t) return;
  float total = 0;
  for (int i = 0; i < 64; ++i) total += left[i] * right[i];  // here
  *y = total;
}
