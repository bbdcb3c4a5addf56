from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension


@pytest.fixture(scope="module")
def gather_rows():
    cpp_extension.load("gather", [str(Path(__file__).with_name("gather.cu"))], is_python_module=False)
    return torch.ops.example.gather_rows


@pytest.mark.parametrize("cols", [3, 8, 400])
@pytest.mark.parametrize("offset", [0, 1])
def test_rows_are_those_that_indexing_gives(gather_rows, cols, offset):
    table = torch.randn(offset + 7 * cols, device="cuda")[offset:].view(7, cols)
    index = torch.tensor([6, 0, 6, 2], device="cuda")
    assert torch.equal(gather_rows(table, index), table[index])


def test_no_rows(gather_rows):
    index = torch.zeros(0, dtype=torch.long, device="cuda")
    assert gather_rows(torch.ones(2, 4, device="cuda"), index).shape == (0, 4)
