"""The GPUs that kernvet can stand for, as programs that ask about them are told."""

import re
import uuid
from typing import NamedTuple

from kernvet.support.errors import InputError

CUDA_RELEASE = "13.0"
_NAMES_AND_GIB = {
    75: ("TITAN RTX", 24),
    80: ("A100", 80),
    86: ("A40", 48),
    89: ("L40", 48),
    90: ("H100", 80),
    100: ("B200", 180),
    120: ("RTX PRO 6000", 96),
}


class Model(NamedTuple):
    name: str
    capability: int
    memory_bytes: int
    processors: int
    blocks_per_processor: int
    threads_per_processor: int
    # With the opt-in for more than 48 KB.
    shared_per_block: int
    shared_per_processor: int
    registers: int = 1 << 16
    l2_bytes: int = 40 << 20


def capability_of(arch: str, place: str) -> int:
    match = re.fullmatch(r"(?:sm_?|compute_)?([0-9]{2,3})[af]?", arch)
    if match is None or int(match[1]) not in _NAMES_AND_GIB:
        choices = ", ".join(f"sm_{each}" for each in _NAMES_AND_GIB)
        raise InputError(f"there is no virtual GPU `{arch}`", place, f"Choose from {choices}.")
    return int(match[1])


def model_of(capability: int) -> Model:
    """For a capability that is not listed, the GPU before it."""
    from kernvet.ptx import resources

    listed = max((each for each in _NAMES_AND_GIB if each <= capability), default=min(_NAMES_AND_GIB))
    (name, gib), shared = _NAMES_AND_GIB[listed], resources.most_shared_bytes(capability)
    reserved = 1024 * (capability >= 80)
    return Model(
        f"NVIDIA {name} (virtual)", capability, gib << 30, *resources.DEVICES[listed], shared, shared + reserved
    )


class TorchProperties:
    """What `torch.cuda.get_device_properties` gives."""

    def __init__(self, model: Model) -> None:
        self.name = self.gcnArchName = model.name
        self.major, self.minor = divmod(model.capability, 10)
        self.total_memory, self.L2_cache_size = model.memory_bytes, model.l2_bytes
        self.multi_processor_count, self.regs_per_multiprocessor = model.processors, model.registers
        self.max_threads_per_multi_processor = model.threads_per_processor
        self.max_threads_per_block, self.warp_size = 1024, 32
        self.shared_memory_per_block, self.shared_memory_per_block_optin = 48 << 10, model.shared_per_block
        self.shared_memory_per_multiprocessor = model.shared_per_processor
        self.is_integrated = self.is_multi_gpu_board = self.pci_bus_id = self.pci_device_id = self.pci_domain_id = 0
        self.clock_rate, self.memory_clock_rate, self.memory_bus_width = 1_410_000, 1_593_000, 5120
        self.uuid = uuid.UUID(int=model.capability)

    def __repr__(self) -> str:
        return f"_CudaDeviceProperties(name={self.name!r}, major={self.major}, minor={self.minor})"
