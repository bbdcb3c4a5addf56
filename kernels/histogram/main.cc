#include <cstdio>
#include <cstdlib>
#include <vector>

#include "histogram.h"

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(1);
}

static bool is_right(int n, cudaStream_t stream) {
  std::vector<unsigned char> bytes(n);
  std::vector<unsigned> expected(kBins), actual(kBins);
  for (unsigned char& byte : bytes) expected[byte = std::rand() % kBins]++;

  unsigned char* device_bytes;
  unsigned* counts;
  check(cudaMalloc(&device_bytes, n));
  check(cudaMalloc(&counts, kBins * sizeof(unsigned)));
  check(cudaMemcpyAsync(device_bytes, bytes.data(), n, cudaMemcpyHostToDevice, stream));
  check(histogram(counts, device_bytes, n, stream));
  check(cudaMemcpyAsync(actual.data(), counts, kBins * sizeof(unsigned), cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaFree(counts));
  check(cudaFree(device_bytes));
  return actual == expected;
}

int main(int argc, char** argv) {
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));
  for (int i = 1; i < argc; i++) {
    if (!is_right(std::atoi(argv[i]), stream)) {
      std::printf("wrong counts of %s bytes\n", argv[i]);
      return 1;
    }
  }
  check(cudaStreamDestroy(stream));
}
