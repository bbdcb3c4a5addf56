import pytest
import torch
from rms_norm import rms_norm


@pytest.mark.parametrize(("rows", "cols"), [(1, 100), (5, 100), (3, 256)])
def test_values_and_gradients(rows, cols):
    torch.manual_seed(0)
    x = torch.randn(rows, cols, device="cuda", requires_grad=True)
    w = torch.randn(cols, device="cuda", requires_grad=True)
    dy = torch.randn(rows, cols, device="cuda")
    actual, expected = rms_norm(x, w), torch.nn.functional.rms_norm(x, [cols], w, 1e-6)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual, (x, w), dy), torch.autograd.grad(expected, (x, w), dy))


def test_rows_of_a_wider_matrix():
    torch.manual_seed(0)
    x, w = torch.randn(4, 300, device="cuda")[:, :100], torch.randn(100, device="cuda")
    torch.testing.assert_close(rms_norm(x, w), torch.nn.functional.rms_norm(x, [100], w, 1e-6))
