#pragma once

#include <cuda_runtime.h>

constexpr int kBins = 256;

// Counts how often each value occurs among `n` bytes. Both pointers are the device's.
cudaError_t histogram(unsigned* counts, const unsigned char* bytes, int n, cudaStream_t stream);
