import triton
import triton.language as tl


@triton.heuristics({"BLOCK": lambda args: min(triton.next_power_of_2(args["cols"]), 512)})
@triton.heuristics({"ROW_FITS": lambda args: args["cols"] <= args["BLOCK"]})
@triton.jit
def softmax(y, x, x_stride, cols, BLOCK: tl.constexpr, ROW_FITS: tl.constexpr):
    """One program for each row. A row that fits in registers is read once, and a longer one twice."""
    row = tl.program_id(0).to(tl.int64)
    x += row * x_stride
    y += row * cols
    lanes = tl.arange(0, BLOCK)
    values = tl.load(x + lanes, mask=lanes < cols, other=-float("inf"))
    peak = tl.max(values)
    weights = tl.exp(values - peak)
    if ROW_FITS:
        tl.store(y + lanes, weights / tl.sum(weights), mask=lanes < cols)
    else:
        total = tl.sum(weights)
        for start in range(BLOCK, cols, BLOCK):
            values = tl.load(x + start + lanes, mask=start + lanes < cols, other=-float("inf"))
            higher = tl.maximum(peak, tl.max(values))
            total = total * tl.exp(peak - higher) + tl.sum(tl.exp(values - higher))
            peak = higher
        for start in range(0, cols, BLOCK):
            inside = start + lanes < cols
            values = tl.load(x + start + lanes, mask=inside, eviction_policy="evict_first")
            tl.store(y + start + lanes, tl.exp(values - peak) / total, mask=inside)
