// Aborts unless every argument arrives as declared, in every round.
#include <cstdlib>
#include <stdexcept>

struct Small { float scale; int bias; double shift; };
struct Large { long count; const int *view; int *total; };

[[gnu::noinline]] static void refuse_odd(int i) {
  if (i % 2) throw std::invalid_argument("odd");
}

namespace ops {
template <int N>
void every_argument(Small small, Large large, int *y, const int *x, int *scratch, const void *none, signed char k, float f) {
  if (small.scale != 0.5f || small.bias != -3 || small.shift != 2.25 || large.count != N) std::abort();
  if (none || k != -2 || !(f >= 1 && f <= 2) || y != x || *large.total != 5) std::abort();
  for (int i = 0; i < N; i++) {
    if (large.view[3 * i] < 10 || large.view[3 * i] > 20 || x[i] < 0 || x[i] > 9) std::abort();
    scratch[i] = x[i] + large.view[3 * i];
    try {
      refuse_odd(i);
      *large.total += scratch[i];
    } catch (const std::invalid_argument &) {
      *large.total += 1;
    }
    y[i] = -1 - scratch[i];
  }
}
}  // namespace ops
