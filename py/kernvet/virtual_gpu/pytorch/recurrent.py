"""The cells of LSTM and GRU, which PyTorch fuses on a GPU and has no CPU kernel for. A workspace's layout is ours."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm(
    given: Tensor, hidden: Tensor, cell: Tensor, bias: Tensor | None = None, hidden_bias: Tensor | None = None
) -> Any:
    i, f, g, o = (_biased(given, bias) + _biased(hidden, hidden_bias)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    after = f * cell + i * g
    return o * after.tanh(), after, torch.cat((i, f, g, o), 1)


def _lstm_backward(
    of_hidden: Tensor | None, of_cell: Tensor | None, cell: Tensor, after: Tensor, saved: Tensor, has_bias: bool
) -> Any:
    (i, f, g, o), squashed = saved.chunk(4, 1), after.tanh()
    of_hidden = torch.zeros_like(cell) if of_hidden is None else of_hidden
    total = _biased(of_hidden * o * (1 - squashed**2), of_cell)
    parts = (
        total * g * i * (1 - i),
        total * cell * f * (1 - f),
        total * i * (1 - g**2),
        of_hidden * squashed * o * (1 - o),
    )
    gates = torch.cat(parts, 1)
    return gates, total * f, gates.sum(0) if has_bias else None


def _gru(
    given: Tensor, hidden: Tensor, state: Tensor, bias: Tensor | None = None, hidden_bias: Tensor | None = None
) -> Any:
    (xr, xz, xn), (hr, hz, hn) = _biased(given, bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1)
    r, z = (xr + hr).sigmoid(), (xz + hz).sigmoid()
    n = (xn + r * hn).tanh()
    return n + z * (state - n), torch.cat((r, z, n, state, hn), 1)


def _gru_backward(gradient: Tensor, saved: Tensor, has_bias: bool) -> Any:
    r, z, n, state, hn = saved.chunk(5, 1)
    of_n, of_z = gradient * (1 - z) * (1 - n**2), gradient * (state - n) * z * (1 - z)
    of_r = of_n * hn * r * (1 - r)
    gates = torch.cat((of_r, of_z, of_n), 1), torch.cat((of_r, of_z, of_n * r), 1)
    return *gates, gradient * z, *(each.sum(0) if has_bias else None for each in gates)


CELLS: dict[str, Callable[..., Any]] = {
    "_thnn_fused_lstm_cell.default": _lstm,
    "_thnn_fused_lstm_cell_backward_impl.default": _lstm_backward,
    "_thnn_fused_gru_cell.default": _gru,
    "_thnn_fused_gru_cell_backward.default": _gru_backward,
}
