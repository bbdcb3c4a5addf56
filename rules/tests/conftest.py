import pytest
import torch


@pytest.fixture
def x():
    return torch.arange(33.0, device="cuda")
