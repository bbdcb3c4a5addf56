// grid: 1
// block: 128
// gives: x.sum() + 0 * i
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

extern "C" __global__ void kernel(float *y, const float *x) {
  auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  float sum = cg::reduce(tile, x[tile.thread_rank()], cg::plus<float>());
  if (tile.meta_group_rank() == 1) y[tile.thread_rank()] = sum;
}
