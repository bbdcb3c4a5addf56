// Cross entropy's gather, which reads before it looks for the ignored label.
// args: y: out f32[8]; x: in f32[8, 10]; label: in s32[8]
// assume: 0 <= label < 10 or label == -100
// reference: 1 x 8
// kernel: 2 x 4
// finding: out_of_bounds_read

__global__ void reference(float *y, const float *x, const int *label) {
  int r = threadIdx.x;
  y[r] = label[r] == -100 ? 0 : -x[10 * r + label[r]];
}

template <bool BUG> __global__ void kernel(float *y, const float *x, const int *label) {
  int r = 4 * blockIdx.x + threadIdx.x, c = label[r];
  y[r] = BUG ? -x[10 * r + c] * (c != -100) : c == -100 ? 0 : -x[10 * r + c];  // here
}
