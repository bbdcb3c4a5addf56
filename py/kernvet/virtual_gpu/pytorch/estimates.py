"""Refuses an operator that is beyond the budget or this machine's memory. Once begun, it cannot be stopped."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np
import torch

from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.virtual_gpu.allocations import View
from kernvet.virtual_gpu.memory import require_room
from kernvet.virtual_gpu.pytorch.host_kernels import PRODUCTS
from kernvet.virtual_gpu.pytorch.schemas import Operator

# Generous, so that only a product that is far beyond the budget is refused untried.
_OPERATIONS_A_SECOND = 1e11
_LARGE_BYTES = 1 << 28


def require_budget(operator: Operator, views: Sequence[View], deadline: Deadline) -> None:
    deadline.check("PyTorch's operators ran")
    size = sum(view.extent for view in views)
    if operator.packet in PRODUCTS and len(shapes := [view.shape for view in views if len(view.shape) > 1]) > 1:
        # A bias comes before the factors, and scales after them.
        left, right = shapes[:2] if "scaled" in operator.packet else shapes[-2:]
        size += 4 * math.prod(left[:-1]) * right[-1]
        seconds = 2 * math.prod(left) * right[-1] / _OPERATIONS_A_SECOND / torch.get_num_threads()
        if seconds > deadline.seconds_left:
            raise Undecided(f"the product would take over {seconds:,.0f} s, and {deadline.seconds_left:.0f} s are left")
    elif operator.is_pointwise and math.prod(view.size for view in views) > _LARGE_BYTES:
        with contextlib.suppress(ValueError):
            size = max(size, views[0].item * math.prod(np.broadcast_shapes(*(view.shape for view in views))))
    # A result is made on the CPU and then copied, and narrow types are widened.
    require_room(3 * size)
