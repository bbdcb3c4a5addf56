void reference(float *y, const float *x, int n) {
  for (int i = 0; i < n; ++i) y[i] = i ? x[i] - x[i - 1] : x[i];
}

void difference(float *y, const float *x, int n) {
  for (int i = 0; i < n; ++i) y[i] = x[i] - x[i - 1];
}
