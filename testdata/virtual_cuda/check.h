// Each scenario prints `ok NAME` if all its expectations hold.
#pragma once
#include <cstdio>
#include <cstring>
#include <vector>

static bool holds;
#define EXPECT(condition) ((condition) ? 0 : (holds = false, printf("line %d: not so: %s\n", __LINE__, #condition)))
#define OK(call) EXPECT((int)(call) == 0)
#define RUN(scenario) (holds = true, scenario(), holds && printf("ok %s\n", #scenario))

#ifdef __CUDACC__
template <class T> T* on_device(const std::vector<T>& values) {
  T* address;
  OK(cudaMalloc(&address, values.size() * sizeof(T)));
  OK(cudaMemcpy(address, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return address;
}

template <class T> std::vector<T> on_host(const T* address, size_t count) {
  std::vector<T> values(count);
  OK(cudaMemcpy(values.data(), address, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}
#endif

using Ints = std::vector<int>;
using Floats = std::vector<float>;
