#include <stdlib.h>

void crashes(int *y) {
  *y = *(volatile int *)0;
}

void exits(int *y) { exit(0); }

void hangs(int *y) {
  for (volatile int spin = 1; spin;) *y = spin;
}

// The result is the distance between two blocks, which the new order changes.
void sees_layout(int *y) {
  static volatile int always = 1;
  if (__builtin_expect(always, 0)) {
  taken:
    always = 2;
    *y = (char *)&&taken - (char *)sees_layout;
    return;
  }
  for (int i = 0; i < always; i++) y[0] = rand();
}
