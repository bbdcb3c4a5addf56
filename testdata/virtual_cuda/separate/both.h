#include <cstdio>

template <class T> __device__ __noinline__ T twice(T x) { return 2 * x; }
