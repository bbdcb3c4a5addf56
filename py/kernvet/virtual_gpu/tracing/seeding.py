"""The global generators of random numbers: PyTorch's two, numpy's and Python's."""

import random
from typing import NamedTuple

import numpy as np
import torch


class State(NamedTuple):
    """It changes with each draw."""

    host: object
    device_offset: int


def seed(number: int) -> None:
    torch.default_generator.manual_seed(number)
    torch.cuda.default_generators[0].manual_seed(number)
    np.random.seed(number)
    random.seed(number)


def state() -> State:
    gpu, numpy = torch.cuda.default_generators[0], np.random.get_state(legacy=False)["state"]
    cpu = torch.get_rng_state().numpy().tobytes()
    return State((cpu, gpu.initial_seed(), numpy["key"].tobytes(), numpy["pos"], random.getstate()), gpu.get_offset())
