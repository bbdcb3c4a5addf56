"""A project's tests of its extension. Some are meant to fail."""

import ctypes
from pathlib import Path

import torch
from torch.utils.cpp_extension import load_inline

HERE = Path(__file__).parent
(HERE / "build").mkdir(exist_ok=True)
LIBRARY = ctypes.CDLL(
    load_inline(
        "filling",
        (HERE / "launcher.cpp").read_text(),
        (HERE / "kernels.cu").read_text(),
        extra_ldflags=["-lcublas"],
        build_directory=str(HERE / "build"),
        is_python_module=False,
        no_implicit_headers=True,
    )
)
LIBRARY.fill.restype = ctypes.c_char_p


def fill(x, blocks, threads, checks=True, on_default_stream=False):
    return LIBRARY.fill(ctypes.c_void_p(x.data_ptr()), blocks, threads, checks, on_default_stream)


def test_current_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        assert fill(x := torch.empty(6, device="cuda"), 2, 3) is None
        assert x.tolist() == [8] * 6


def test_wrong_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        fill(torch.zeros(6, device="cuda"), 2, 3, on_default_stream=True)


def test_overrun():
    fill(torch.empty(5, device="cuda"), 2, 3)


def test_unchecked_launch():
    fill(torch.empty(0, device="cuda"), 0, 3, checks=False)


def test_checked_launch():
    assert fill(torch.empty(0, device="cuda"), 0, 3).startswith(b"CUDA error: invalid configuration argument")


def test_allocator_and_cublas():
    LIBRARY.sum_of_squares(4, ctypes.byref(total := ctypes.c_float()))
    assert total.value == 36


def test_generator():
    torch.manual_seed(7)
    assert [LIBRARY.seed_and_offset(5), LIBRARY.seed_and_offset(1)] == [700, 708]


def test_graph():
    x, graph = torch.zeros(2, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fill(x, 1, 2)
    assert x.tolist() == [0, 0]
    graph.replay()
    assert x.tolist() == [8, 8]
