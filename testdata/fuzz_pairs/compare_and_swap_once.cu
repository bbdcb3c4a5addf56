// A sum by compare-and-swap, which gives up after one try.
// args: y: inout f32[1]; x: in f32[8]
// reference: 1 x 1
// kernel: 2 x 4
// finding: race

__global__ void reference(float *y, const float *x) {
  for (int i = 0; i < 8; ++i) *y += x[i];
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float v = x[4 * blockIdx.x + threadIdx.x];
  int seen = *(int *)y, assumed;
  do {
    assumed = seen;
    seen = atomicCAS((int *)y, assumed, __float_as_int(__int_as_float(assumed) + v));  // here
  } while (!BUG && seen != assumed);
}
