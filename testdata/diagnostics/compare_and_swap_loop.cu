// grid: 2
// block: 32
// extra: zeros
// gives: x
extern "C" __global__ void kernel(float *y, const float *x, int *t) {
  int i = blockIdx.x * 32 + threadIdx.x, held = t[0], expected;
  do {
    expected = held;
    held = atomicCAS(t, expected, __float_as_int(__int_as_float(expected) + x[i]));
  } while (held != expected);
  y[i] = x[i];
}
