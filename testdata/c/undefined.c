// Each gives the right answer on x86, or nearly always. A comment names the finding on its line.
#include <stdlib.h>
#include <string.h>

#define KERNEL(name) void name(int *y, const int *x, int n)
#define EACH for (int i = 0; i < n; i++)

static volatile int sink;
__attribute__((noinline)) static void touch(const int *cells, int i) { sink = cells[i]; }
static int table[4];

KERNEL(overflows_and_back) {
  EACH y[i] = x[i] + 2147483640 - 2147483640;  // undefined_value: addition
}
KERNEL(shifts_by_the_width) {
  EACH y[i] = x[i] | (0u >> (27 + n));  // undefined_value: shift
}
KERNEL(converts_a_large_float) {
  EACH y[i] = x[i] + 0 * (int)(1e9f * n);  // undefined_value: float
}
KERNEL(copies_a_word_over_itself) {
  EACH y[i] = x[i];
  memcpy((char *)y + 1, y, 2);  // undefined_value: memcpy
}
KERNEL(copies_down) {
  int staged[6] = {};
  EACH staged[i + 1] = x[i];
  memcpy(staged, staged + 1, n * sizeof *x);  // undefined_value: memcpy
  EACH y[i] = staged[i];
}
KERNEL(strays_into_the_next_row) {
  int rows[2][4];
  EACH rows[0][i] = x[i];  // undefined_value: index
  EACH y[i] = rows[i / 4][i % 4];
}
KERNEL(reads_between_words) {
  EACH y[i] = x[i];
  sink = *(const int *)((const char *)x + n);  // misaligned_access: aligned
}
KERNEL(counts_the_zeros_of_zero) {
  EACH y[i] = x[i] + 0 * __builtin_ctz(i);  // undefined_value: ctz
}
KERNEL(reaches_the_unreachable) {
  EACH y[i] = x[i];
  if (n % 4) __builtin_unreachable();  // undefined_value: unreachable
}
KERNEL(compares_too_much) {
  EACH y[i] = x[i];
  sink = memcmp(x, y, (n + 1) * sizeof *x);  // out_of_bounds_read: x[5]
}
KERNEL(reads_what_it_freed) {
  int *staged = malloc(n * sizeof *x);
  EACH staged[i] = x[i];
  free(staged);
  y[0] = ((volatile int *)staged)[4];  // out_of_bounds_read: freed
}
KERNEL(reads_what_is_out_of_scope) {
  const volatile int *kept;
  {
    int staged[2] = {x[0], x[1]};
    touch(staged, 0);
    kept = staged;
  }
  y[0] = *kept;  // out_of_bounds_read: local
}

#define OVERRUN(name, cells) \
  KERNEL(name) {             \
    EACH y[i] = x[i];        \
    cells;                   \
    touch(&at[0], n - 1);    \
  }
OVERRUN(past_a_local, int at[4] = {x[0]})
OVERRUN(past_a_variable_array, int at[n - 1]; memset(at, 0, sizeof at))
OVERRUN(past_a_global, int *at = table; at[0] = n)
OVERRUN(past_a_block, int *at = calloc(n - 1, sizeof *x))
OVERRUN(past_a_shrunk_block, int *at = realloc(calloc(99, 4), 16))
