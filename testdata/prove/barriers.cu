// Barriers that a whole block of 64 threads reaches or not, as its data decide.
#define KERNEL(name) extern "C" __global__ void name(float *y, const float *x, const int *n)
#define T ((int)threadIdx.x)
__shared__ volatile float s[64];

KERNEL(early_return) {
  if (*n == 0) {
    y[T] = 0;
    return;
  }
  s[T] = x[T];
  __syncthreads();
  y[T] = s[63 - T] * *n;
}

KERNEL(counted_loop) {
  y[T] = 0;
  for (int round = 0; round < *n; round++) {
    __syncthreads();
    s[T] = x[T];
    __syncthreads();
    y[T] += s[63 - T];
  }
}

// The rest race if n is 77.
KERNEL(skipped_barrier) {
  s[T] = x[T];
  if (*n != 77) __syncthreads();
  y[T] = s[63 - T] * *n;
}

KERNEL(barrier_on_the_other_side) {
  s[T] = x[T];
  if (*n != 77) {
    __syncthreads();
    y[T] = s[63 - T] * *n;
    return;
  }
  y[T] = s[63 - T] * 77;
}

KERNEL(stored_again_after_the_barrier) {
  s[T] = x[T];
  if (*n != 77) {
    __syncthreads();
    s[63 - T] = x[63 - T];
  }
  y[T] = s[63 - T] * *n;
}

KERNEL(stored_again) {
  s[T] = x[T];
  if (*n != 77) s[63 - T] = x[63 - T];
  y[T] = s[63 - T] * *n;
}
