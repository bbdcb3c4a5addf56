#include <stdio.h>
#include <stdlib.h>

static volatile long odd, even, rare;

__attribute__((noinline)) static long steps_from(long value) {
  long steps = 0;
  while (value != 1) {
    if (value % 1021 == 0) rare += value;
    if (value % 2) {
      odd += 1;
      value = 3 * value + 1;
    }
    if (value > 1L << 40) rare -= 1;
    even += 2;
    value /= 2;
    ++steps;
  }
  return steps;
}

int main(int argc, char **argv) {
  long total = 0;
  for (long start = 1; argc > 1 && start < atol(argv[1]); ++start) total += steps_from(start);
  printf("%ld %ld %ld %ld\n", total, odd, even, rare);
}
