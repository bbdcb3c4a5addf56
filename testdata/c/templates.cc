#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace ops {

template <typename T, int N>
void normalize(T *y, const T *x) {
  std::array<T, N> copy;
  std::copy_n(x, N, copy.begin());
  const T length = std::sqrt(std::inner_product(copy.begin(), copy.end(), copy.begin(), T(1)));
  std::transform(copy.begin(), copy.end(), y, [&](T value) { return value / length; });
}

void running_sum(float *y, const float *x, int n) {
  const std::vector<float> copy(x, x + n);
  std::partial_sum(copy.begin(), copy.end(), y);
}

void checked(float *y, const float *x, int n) { y[0] = std::vector<float>(x, x + n).at(n); }

void twice(float *y, const float *x, int n) { std::transform(x, x + n, x, y, std::plus<>()); }
void twice(double *y, const double *x, int n) { std::transform(x, x + n, x, y, std::plus<>()); }

}  // namespace ops
