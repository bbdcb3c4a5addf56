// The hint is wrong: nearly every byte takes the branch that is marked unlikely.
__attribute__((noinline)) static int rare(int x) { return x * x % 251; }

void misjudged(int *y, const unsigned char *x, int n) {
  for (int i = 0; i < n; i++) {
    if (n < 0 || y == (int *)x) __builtin_trap();
    if (__builtin_expect(x[i] != 7, 0)) {
      y[i] = x[i] + 1;
    } else {
      y[i] = rare(i) + rare(i + n);
    }
  }
}

int main(void) { return 3; }
