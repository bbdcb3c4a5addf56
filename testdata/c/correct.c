// Pairs of equal functions.
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void softmax(float *y, const float *x, int n) {
  assert(n > 0);
  float top = -INFINITY, sum = 0;
  for (int i = 0; i < n; i++) top = fmaxf(top, x[i]);
  for (int i = 0; i < n; i++) sum += y[i] = expf(x[i] - top);
  for (int i = 0; i < n; i++) y[i] /= sum;
}

void library(double *y, const double *x, int n) {
  for (int i = 0; i < n; i++) y[i] = tanh(x[i]) + sqrt(fabs(x[i])) + log1p(x[i] * x[i]) + floor(x[i]);
}

void reversed_on_the_heap(float *y, const float *x, int n) {
  float *copy = malloc(n * sizeof *copy);
  memcpy(copy, x, n * sizeof *copy);
  for (int i = 0; i < n; i++) y[i] = copy[n - 1 - i];
  free(copy);
}

void reversed_on_the_stack(float *y, const float *x, int n) {
  float copy[n];
  memcpy(copy, x, sizeof copy);
  for (int i = 0; i < n; i++) y[i] = copy[n - 1 - i];
}

void bits_by_table(uint8_t *y, const uint8_t *x, int n) {
  static const uint8_t table[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
  for (int i = 0; i < n; i++) y[i] = table[x[i] & 15] + table[x[i] >> 4];
}

void bits_by_builtin(uint8_t *y, const uint8_t *x, int n) {
  for (int i = 0; i < n; i++) y[i] = __builtin_popcount(x[i]);
}

struct line {
  float slope;
  int32_t count;
  double intercept;
};

struct buffers {
  const float *x;
  float *y;
  int64_t stride;
};

static inline int affine(struct line line, struct buffers buffers) {
  for (int i = 0; i < line.count; i++) buffers.y[i] = line.slope * buffers.x[i * buffers.stride] + line.intercept;
  return 0;
}

int main(void) { return puts("The entry does not reach this, so it may call anything."); }
