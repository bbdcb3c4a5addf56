#include <cstdio>
#include "absent.h"
#define HOST_DEVICE __host__ __device__
#define OPEN(name) namespace name {
#define CHECK(x) do { if (x) puts(R"a(")a"); } while (0)
OPEN(ops)
template <typename T, int N = 4> struct Pack { T v[N]; HOST_DEVICE T operator[](int i) const { return v[i]; } void print(); };
template <> struct Pack<char> { enum { kA, kB }; };
typedef struct { int n; } Shape;
constexpr int twice(int x) { return 2 * x; } /* a comment */
template <typename T>
__global__ void __launch_bounds__(128) scale(T* __restrict__ y, const float4* x, Shape s, unsigned n = 1'000) {
  extern __shared__ char bytes[];
#if 0
  if (n) {
#else
  for (int i = 0; i < twice(n); ++i) {
#endif
    if (i) y[i] += x[i].x; else do { atomicAdd(&y[0], 'a'); } while (0);
  }
}
}
extern "C" { int main() { ops::scale<float><<<1, 1>>>(0, 0, {}); } }
