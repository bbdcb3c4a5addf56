#include <stdint.h>

void spmv_ref(float *y, const int32_t *offsets, const int32_t *columns, const float *values, const float *x,
              int32_t rows) {
  for (int32_t row = 0; row < rows; row++) {
    y[row] = 0;
    for (int32_t k = offsets[row]; k < offsets[row + 1]; k++) y[row] += values[k] * x[columns[k]];
  }
}
