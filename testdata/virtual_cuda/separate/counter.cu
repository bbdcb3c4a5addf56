#include "both.h"

__device__ int counter = 40;
__device__ __noinline__ void count(int amount) { printf("adding %d\n", amount), counter += twice(amount) / 2; }
