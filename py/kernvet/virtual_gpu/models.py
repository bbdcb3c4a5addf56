"""The GPUs that the virtual one can stand for."""

import re
from typing import NamedTuple

from kernvet.support.errors import InputError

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
    from kernvet.ptx import resources

    (name, gib), shared = _NAMES_AND_GIB[capability], resources.most_shared_bytes(capability)
    reserved = 1024 * (capability >= 80)
    return Model(
        f"NVIDIA {name} (virtual)", capability, gib << 30, *resources.DEVICES[capability], shared, shared + reserved
    )
