#include <immintrin.h>

void doubled(float *y, const float *x, int n) {
  int i = 0;
  for (; i + 4 <= n; i += 4) _mm_storeu_ps(y + i, _mm_add_ps(_mm_loadu_ps(x + i), _mm_loadu_ps(x + i)));
  for (; i < n; i++) y[i] = 2 * x[i];
}

void rectified(float *y, const float *x, int n) {
  for (int i = 0; i < n; i++) _mm_store_ss(y + i, _mm_max_ps(_mm_load_ss(x + i), _mm_setzero_ps()));
}

void doubled_by_assembly(float *y, const float *x, int n) {
  for (int i = 0; i < n; i++) __asm__("addss %0, %0" : "=x"(y[i]) : "0"(x[i]));
}

__attribute__((target("avx"))) void pair_sums(float *y, const float *x, int n) {
  _mm256_storeu_ps(y, _mm256_hadd_ps(_mm256_loadu_ps(x), _mm256_loadu_ps(x + 8)));
}

void doubled_plainly(float *y, const float *x, int n) {
  for (int i = 0; i < n; i++) y[i] = x[i] + x[i];
}
