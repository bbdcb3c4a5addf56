"""PyTorch's `cuda` device. test_virtual_pytorch.py runs this file on the virtual GPU, where every test must pass."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F


def test_tensors_are_on_cuda():
    x = torch.arange(6.0, device="cuda").view(2, 3)
    assert (x.is_cuda, x.device, x.T.device) == (True, torch.device("cuda:0"), x.device)
    assert (x @ x.T).tolist() == [[5, 14], [14, 50]]
    assert torch.tensor([1, 2], device="cuda").cpu().device.type == "cpu"
    assert repr(x[0]) == "tensor([0., 1., 2.], device='cuda:0')"
    with torch.device("cuda"):
        assert torch.ones(2).add(1).is_cuda


def test_devices_do_not_mix():
    x = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(3)
    with pytest.raises(TypeError, match="can't convert cuda:0"):
        x.numpy()
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:1")
    assert (x * torch.tensor(2.0))[torch.tensor([0])].item() == 2


def test_the_device_describes_itself():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    assert torch.cuda.get_device_capability() == (8, 6)
    assert torch.cuda.get_device_properties(0).shared_memory_per_block_optin == 99 << 10
    assert torch.accelerator.current_accelerator().type == "cuda"
    before = torch.cuda.memory_allocated()
    x = torch.empty(1024, device="cuda")
    assert torch.cuda.memory_allocated() == before + x.nbytes
    del x
    assert torch.cuda.memory_allocated() == before
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 40, device="cuda")


def test_a_model_trains_as_on_the_cpu():
    torch.manual_seed(0)
    layers = torch.nn.Conv1d(2, 4, 3), torch.nn.BatchNorm1d(4), torch.nn.Flatten(), torch.nn.LayerNorm(24)
    on_cpu = torch.nn.Sequential(*layers, torch.nn.Linear(24, 3))
    on_gpu, x, labels = copy.deepcopy(copy.deepcopy(on_cpu).cuda()), torch.randn(5, 2, 8), torch.tensor([0, 1, 2, 0, 1])
    for model, device in ((on_cpu, "cpu"), (on_gpu, "cuda")):
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5)
        for _ in range(2):
            optimizer.zero_grad()
            F.cross_entropy(model(x.to(device)), labels.to(device)).backward()
            optimizer.step()
    torch.testing.assert_close(on_gpu.state_dict(), on_cpu.state_dict(), check_device=False)


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_recurrent_layers_match_the_cpus(kind):
    on_cpu, x = kind(3, 4), torch.randn(5, 2, 3)
    layers = on_cpu, copy.deepcopy(on_cpu).cuda()
    results = [layer(x.to(layer.bias_ih_l0.device))[0] for layer in layers]
    gradients = [
        torch.autograd.grad(y.square().sum(), list(each.parameters())) for y, each in zip(results, layers, strict=True)
    ]
    torch.testing.assert_close((results[1], gradients[1]), (results[0], gradients[0]), check_device=False)


def test_dynamo_does_not_trace_the_device():
    seen = []

    @torch.compile(backend=lambda graph, inputs: seen.append(graph) or graph)
    def broken(x):
        return x * len(x.nonzero().tolist())

    assert broken(torch.ones(2, device="cuda")).tolist() == [2, 2]
    traces = [node.meta.get("stack_trace") or "" for graph in seen for node in graph.graph.nodes]
    assert seen and not any("kernvet/virtual_gpu" in trace for trace in traces)


def test_backward_sees_cuda():
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda context, x: 2 * x)
        backward = staticmethod(lambda context, gradient: gradient * (2 if gradient.is_cuda else 0))

    x = torch.ones(2, device="cuda", requires_grad=True)
    Double.apply(x).sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_narrow_types_are_summed_in_f32():
    x = torch.randn(4096, 8, device="cuda", dtype=torch.bfloat16)
    weight, bias = (torch.ones(8, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in "wb")
    F.layer_norm(x, [8], weight, bias).backward(torch.ones_like(x))
    assert bias.grad.tolist() == [4096] * 8
    assert [each.dtype for each in torch.native_layer_norm(x, [8], weight, bias, 1e-5)][:2] == [x.dtype, torch.float32]
    assert torch.mm(x.T, x, out_dtype=torch.float32).equal(x.T.float() @ x.float())
    with pytest.raises(RuntimeError):
        x.T @ x.float()


def test_long_sums_of_a_norm_are_as_accurate_as_a_tree():
    x, bias = torch.randn(4, 2, 200_000, device="cuda"), torch.zeros(2, device="cuda", requires_grad=True)
    F.group_norm(x, 1, torch.ones_like(bias), bias).backward(torch.full_like(x, 0.1))
    assert bias.grad.tolist() == pytest.approx([80_000] * 2, rel=1e-6)


def test_autocast_is_the_gpus():
    x = torch.randn(4, 4, device="cuda")
    with torch.autocast("cuda", torch.float16):
        assert ((x @ x).dtype, (x @ x).softmax(0).dtype) == (torch.float16, torch.float32)
    with torch.autocast("cpu"):
        assert (x @ x).dtype == torch.float32


def test_generators_are_apart_from_the_cpus():
    torch.manual_seed(1)
    first, state = torch.rand(4, device="cuda"), torch.get_rng_state()
    saved = torch.cuda.get_rng_state()
    dropped = F.dropout(torch.ones(64, device="cuda"))
    torch.cuda.set_rng_state(saved)
    assert F.dropout(torch.ones(64, device="cuda")).equal(dropped) and torch.get_rng_state().equal(state)
    assert torch.rand(4, device="cuda", generator=torch.Generator("cuda").manual_seed(1)).equal(first)
    assert not torch.rand(4, device="cuda").equal(first)
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(4, device="cuda", generator=torch.Generator())


@pytest.mark.parametrize(
    ("seed", "draw", "published"),
    [
        (0, torch.randn, [-0.9247, -0.4253, -2.6438]),
        (42, torch.randn, [0.1940, 2.1614, -0.1721]),
        (0, torch.rand, [0.3990, 0.5167, 0.0249]),
        (42, torch.rand, [0.6130, 0.0101, 0.3984]),
    ],
)
def test_a_seed_gives_the_numbers_that_it_gives_on_a_gpu(seed, draw, published):
    torch.manual_seed(seed)
    assert draw(3, device="cuda").tolist() == pytest.approx(published, abs=1e-4)


def test_large_draws_have_the_right_moments():
    x = torch.empty(700, 2000, device="cuda").T.normal_(3, 2)
    assert (x.mean().item(), x.std().item()) == pytest.approx((3, 2), abs=0.01)
    assert x.unique().numel() > 0.9 * x.numel()
    assert torch.randint(-2, 3, (1000,), device="cuda").unique().tolist() == [-2, -1, 0, 1, 2]
    assert torch.rand(100_000, device="cuda", dtype=torch.bfloat16).max() < 1


def test_outs_resizing_and_saving():
    x, out = torch.tensor([3.0, 0, 1], device="cuda"), torch.empty(0, device="cuda")
    assert torch.add(x, 1, out=out) is out and out.tolist() == [4, 1, 2]
    assert out.resize_(5000)[:3].tolist() == [4, 1, 2]
    assert x.take_along_dim(torch.tensor([-1], device="cuda"), 0).item() == 1
    assert x.nonzero().tolist() == [[0], [2]]
    torch.save(x, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    assert loaded.is_cuda and loaded.equal(x)


def test_library_operators_need_a_cuda_kernel():
    @torch.library.custom_op("vetted::twice", mutates_args=(), device_types="cpu")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    with pytest.raises(NotImplementedError):
        twice(torch.ones(1, device="cuda"))
    twice.register_kernel("cuda")(lambda x: x + x)
    assert twice(torch.ones(1, device="cuda")).item() == 2


def test_streams_and_events_that_wait():
    x, side = torch.ones(4, device="cuda", requires_grad=True), torch.cuda.Stream()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in "se")
    start.record()
    side.wait_event(start)
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        y = x * 2
    torch.cuda.current_stream().wait_stream(side)
    y.sum().backward()
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) > 0 and x.grad.tolist() == [2] * 4
    pinned = torch.ones(4).pin_memory()
    assert pinned.is_pinned() and pinned.to("cuda", non_blocking=True).sum() == 4


def test_a_graph_runs_only_when_it_is_replayed():
    x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x.add_(1).square().sum()
    assert x.tolist() == [1] * 4
    graph.replay()
    graph.replay()
    assert y.item() == 36


def test_a_graph_keeps_addresses_and_not_tensors():
    x, factor, graph = torch.ones(2, 1, device="cuda"), torch.tensor(2.0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = (x * factor).squeeze_(1)
        with pytest.raises(RuntimeError, match="capturing"):
            torch.cuda.synchronize()
    kept, x.data = x.data, torch.zeros_like(x)
    factor.fill_(5)
    graph.replay()
    assert y.tolist() == [2, 2] and kept.sum() == 2


def test_streams_may_share_what_neither_writes_and_rows_that_they_pick():
    norm, table = torch.nn.BatchNorm1d(2).cuda().eval(), torch.ones(4, 2, device="cuda")
    rows, streams = torch.tensor([[0, 2], [1, 3]], device="cuda"), [torch.cuda.Stream(), torch.cuda.Stream()]
    torch.cuda.synchronize()
    for own, stream in zip(rows, streams, strict=True):
        with torch.cuda.stream(stream), torch.no_grad():
            table.index_copy_(0, own, 2 * norm(table[own]))
    torch.cuda.synchronize()
    assert table.round().unique().tolist() == [2]


def test_what_a_gpu_refuses_and_allows():
    whole = torch.tensor([[4, 0]], device="cuda")
    with pytest.raises(NotImplementedError):
        whole @ whole.T
    assert (8 // whole)[0, 0] == 2
    storage = whole.untyped_storage()
    assert storage.resize_(4096).nbytes() == 4096 and whole.tolist() == [[4, 0]]
    assert "Allocated memory" in torch.cuda.memory_summary()


def test_unwritten_memory_that_is_masked_out_is_no_finding():
    x = torch.empty(4, 4, device="cuda")
    x[:, :2] = 1
    mask = torch.arange(4, device="cuda") < 2
    assert torch.where(mask, x.exp().half(), 0).sum() > 0
    assert (x.nan_to_num().clamp(0, 1) * mask).sum() == 8
    assert x.T.contiguous()[:2].sum() == 8
    scattered = torch.empty(3, device="cuda").index_put_((torch.tensor([2, 0, 1], device="cuda"),), x[0, 0])
    assert scattered.tolist() == [1, 1, 1]
