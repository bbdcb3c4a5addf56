// y = A x, for A in compressed sparse rows.
#include <stdint.h>

enum { PREFETCH_DISTANCE = 16 };

// Four accumulators hide the latency of the adds, and the tail is a jump into straight-line code.
void spmv(float *restrict y, const int32_t *restrict offsets, const int32_t *restrict columns,
          const float *restrict values, const float *restrict x, int32_t rows) {
  const int32_t entries = offsets[rows];
  int32_t k = offsets[0];
  for (int32_t row = 0; row < rows; row++) {
    const int32_t end = offsets[row + 1];
    float a = 0, b = 0, c = 0, d = 0;
    for (; end - k >= 4; k += 4) {
      if (k + PREFETCH_DISTANCE < entries) __builtin_prefetch(&x[columns[k + PREFETCH_DISTANCE]]);
      a += values[k] * x[columns[k]];
      b += values[k + 1] * x[columns[k + 1]];
      c += values[k + 2] * x[columns[k + 2]];
      d += values[k + 3] * x[columns[k + 3]];
    }
    switch (end - k) {
      case 3: c += values[k + 2] * x[columns[k + 2]]; __attribute__((fallthrough));
      case 2: b += values[k + 1] * x[columns[k + 1]]; __attribute__((fallthrough));
      case 1: a += values[k] * x[columns[k]];
    }
    k = end;
    y[row] = (a + b) + (c + d);
  }
}
