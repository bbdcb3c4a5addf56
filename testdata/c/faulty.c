// Each should copy x to y. A comment names the kind of finding on its line.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL(name) void name(float *y, float *x, int n)
#define EACH for (int i = 0; i < n; i++)

KERNEL(copy) { EACH y[i] = x[i]; }

KERNEL(reads_past_the_end) {
  EACH y[i] = x[i] + 0 * x[i + 1];  // out_of_bounds_read
}
KERNEL(writes_before_the_start) {
  EACH y[i - 1] = x[i];  // out_of_bounds_write
}
KERNEL(copies_too_much) {
  memcpy(y, x, (n + 1) * sizeof *x);  // out_of_bounds_write
}
KERNEL(overruns_a_local_array) {
  float staged[4];
  EACH staged[i] = x[i];  // out_of_bounds_write
  EACH y[i] = staged[i];
}
KERNEL(overruns_the_heap) {
  float *staged = malloc((n - 1) * sizeof *x);
  EACH staged[i] = x[i];  // out_of_bounds_write
  EACH y[i] = staged[i];
  free(staged);
}
KERNEL(misses_the_last) {  // unwritten_output
  EACH if (i + 1 < n) y[i] = x[i];
}
KERNEL(adds_to_its_output) {
  EACH y[i] += x[i];  // uninitialized_read
}
KERNEL(forgets_a_local) {
  float bias;
  EACH y[i] = x[i] + bias;  // uninitialized_read
}
KERNEL(forgets_the_heap) {
  float *sums = malloc(n * sizeof *x);
  EACH sums[i] += x[i];
  EACH y[i] = sums[i];  // uninitialized_read
  free(sums);
}
KERNEL(clobbers_its_input) {
  EACH y[i] = x[i];
  x[0] = 7;  // input_modified
}
KERNEL(follows_null) {
  float *volatile nowhere = 0;
  EACH y[i] = x[i] + *nowhere;  // crash
}
KERNEL(asserts) {
  assert(n % 4 == 0);  // crash
}
KERNEL(divides_by_zero) {
  y[0] = (int)x[0] / (n - 5);  // crash
}
KERNEL(never_ends) {
  for (unsigned i = 0; i != n; i += 2) y[0] = x[0];  // timeout
}
KERNEL(wrong_at_one_value) {
  EACH y[i] = x[i] * 3 == 1234.5f ? 0 : x[i];  // wrong_value
}
KERNEL(unset_at_one_value) {
  float value;
  if (x[0] * 3 != 1234.5f) value = x[0];
  EACH y[i] = i ? x[i] : value;  // uninitialized_read
}
