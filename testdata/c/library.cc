// Copies x to y, by way of much of the standard library.
#include <cstring>
#include <string>
#include <vector>

static volatile int sink;
__attribute__((noinline)) static void touch(const int *cells, int i) { sink = cells[i]; }

__attribute__((noinline)) static void refuse(int n) {
  int big[99] = {n};
  touch(big, 0);
  throw n;
}

void copy_all(int *y, const int *x, int n) {
  try {
    refuse(n);
  } catch (int) {
  }
  std::vector<int> kept;
  for (int i = 0; i < n; i++) kept.push_back(x[i]);
  std::string text;
  for (int i = 0; i < 999; i++) text += std::to_string(i);
  int staged[300] = {(int)strlen(text.c_str())};
  for (int i = 0; i < 300; i++) touch(staged, i);
  memcpy(y, kept.data(), n * sizeof *x);
  memmove(y, y, n * sizeof *x);
  free(strdup(text.c_str()));
}
