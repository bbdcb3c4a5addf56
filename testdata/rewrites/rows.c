#include <math.h>

void normalize(float *y, const float *x, int rows, int cols) {
  for (int row = 0; row < rows; row++, x += cols, y += cols) {
    float sum = 0.f;
    for (int i = 0; i < cols; i++) sum += x[i];
    const float mean = sum / cols;
    float squares = 0.f;
    for (int i = 0; i < cols; i++) squares += (x[i] - mean) * (x[i] - mean);
    const float spread = sqrtf(squares / cols + 1e-5f);
    for (int i = 0; i < cols; i++) y[i] = (x[i] - mean) / spread;
  }
}

void log_sum_exp(float *y, const float *x, int rows, int cols) {
  for (int row = 0; row < rows; row++, x += cols) {
    float peak = -INFINITY;
    for (int i = 0; i < cols; i++) peak = fmaxf(peak, x[i]);
    if (isinf(peak)) peak = 0.f;  // A row that is masked whole would give NaN.
    float sum = 0.f;
    for (int i = 0; i < cols; i++) sum += expf(x[i] - peak);
    y[row] = peak + logf(sum);
  }
}
