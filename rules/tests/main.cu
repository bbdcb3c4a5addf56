#include <cstdio>

void launch_fill(int* cells, int threads);

// Its argument is a file of `data`.
int main(int argc, char** argv) {
  if (argc != 2 || !std::fopen(argv[1], "r")) return 1;
  int* cells;
  cudaMalloc(&cells, CELLS * sizeof(int));
  launch_fill(cells, CELLS);
  launch_fill(cells, CELLS + 1);
  cudaDeviceSynchronize();
}
