"""What an operator does with each of its arguments."""

from typing import Any

import torch

from kernvet.virtual_gpu.pytorch.host_kernels import Kernel

# These write their first argument without reading it.
_OVERWRITING = """copy_ fill_ zero_ normal_ uniform_ random_ bernoulli_ exponential_ cauchy_ geometric_ log_normal_
    _foreach_zero_ _foreach_copy_"""
STATISTICS = frozenset({"running_mean", "running_var"})
# Arguments that may be on the CPU, beside tensors of no dimensions.
ON_EITHER = {
    "copy_": ("self", "src"),
    "_foreach_copy_": ("self", "src"),
    **dict.fromkeys(("index", "_index_put_impl_", "_unsafe_index"), ("indices",)),
    **dict.fromkeys(("_ctc_loss", "_ctc_loss_backward"), ("targets", "input_lengths", "target_lengths")),
}


class Operator:
    def __init__(self, op: Any, kernel: Kernel | None) -> None:
        self.op, self.kernel = op, kernel
        self.packet: str = op.overloadpacket.__name__
        self.name = f"aten::{self.packet}"
        formals = op._schema.arguments
        self.formals: list[str] = [formal.name for formal in formals]
        written = [formal for formal in formals if formal.alias_info and formal.alias_info.is_write]
        self.outs = {formal.name for formal in written if formal.kwarg_only}
        self.updated = {formal.name for formal in written} - self.outs
        self.unread = self.outs | ({"self"} if self.packet in _OVERWRITING.split() else set())
        # Python is handed a number where C++ has wrapped one as a tensor, and few operators take it back.
        takes_numbers = torch._C._should_allow_numbers_as_tensors(self.packet)
        self.tensors = [formal.name for formal in formals if str(formal.type) == "Tensor" and not takes_numbers]
        self.is_pointwise = torch.Tag.pointwise in op.tags
        self.is_random = torch.Tag.nondeterministic_seeded in op.tags
        self.synchronizes = not {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}.isdisjoint(op.tags)
        self.synchronizes &= self.packet != "index"
