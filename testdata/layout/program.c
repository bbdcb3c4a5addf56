// A whole program. Each arm of the switch runs a known number of times.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) int leaf(int x) { return x * 3; }

__attribute__((noinline)) int dispatch(int i) {
  switch (i % 6) {
    case 0: return leaf(i) + 1;
    case 1: return leaf(i + 1) ^ i;
    case 2: return leaf(i) * i;
    case 3: return i - 7;
    case 4: return i * i;
    case 5: return leaf(i / 3);
    default: abort();
  }
}

int main(int argc, char **argv) {
  int sum = 0;
  for (int i = 0, n = atoi(argv[1]); i < n; i++) sum += __builtin_expect(i % 10 != 0, 0) ? dispatch(i) : 1;
  printf("%d\n", argc > 2 ? getpid() : sum);
}
