#include <factor.h>

void scale(float *y, const float *x, int n) {
  for (int i = 0; i < n; ++i) y[i] = FACTOR * x[i];
}
