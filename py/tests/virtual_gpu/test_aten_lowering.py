"""The lowering of ATen operators to HLO, against PyTorch's kernels for the CPU."""

import math

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from kernvet import hlo  # noqa: E402
from kernvet.frontends.pytorch.lowering import lower  # noqa: E402
from kernvet.frontends.pytorch.lowering.rules import RULES  # noqa: E402
from kernvet.support.errors import Unsupported  # noqa: E402
from kernvet.values.bounds.domain import Bounds  # noqa: E402
from kernvet.values.exact import EXACT  # noqa: E402
from kernvet.values.terms import Terms  # noqa: E402
from support.aten_comparison import Comparison, tensors_in  # noqa: E402
from support.aten_samples import ANY_TYPE, FLOATS, INTEGERS  # noqa: E402

aten = torch.ops.aten

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")

# Allocations, reads by the host and changes of strides, which a backend does itself.
_NOT_COMPUTED = ("uninitialised", "the host reads", "strides")


def meta(*dims, dtype=torch.float32):
    return torch.empty(dims, dtype=dtype, device="meta")


def compared(samples, x):
    comparison = Comparison()
    for sample in samples.values():
        with comparison:
            for output in tensors_in(sample(x.detach().requires_grad_(x.is_floating_point()))):
                if output.requires_grad:
                    output.backward(torch.arange(output.numel()).view(output.shape) % 5 - 1.5, retain_graph=True)
    return comparison


@pytest.fixture(scope="module")
def results():
    """A comparison for each kind of input, and the rules that no sample used."""
    torch.manual_seed(0)
    x, unused = torch.randn(2, 4, 6) * 2, set(RULES)
    extremes = x.round()
    extremes.view(-1)[[3, 10, 17, 30, 40]] = torch.tensor([math.nan, math.inf, -math.inf, -0.0, math.nan])

    def counted(operator, rule):
        return lambda *arguments, **keywords: unused.discard(operator) or rule(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        for operator, rule in RULES.items():
            patch.setitem(RULES, operator, counted(operator, rule))
        comparisons = {
            "f32": compared(ANY_TYPE | FLOATS, x),
            "extremes": compared(ANY_TYPE | FLOATS, extremes),
            "bf16": compared(ANY_TYPE | FLOATS, x.bfloat16()),
            "s64": compared(ANY_TYPE | INTEGERS, (x * 2).long()),
        }
    return comparisons, unused


@pytest.mark.parametrize("kind", ["f32", "extremes", "bf16", "s64"])
def test_agrees_with_pytorch(results, kind):
    comparison = results[0][kind]
    reasons = [reason for reasons in comparison.unsupported.values() for reason in reasons]
    assert {str(op): calls[0] for op, calls in comparison.differed.items()} == {}
    assert {reason for reason in reasons if not any(part in reason for part in _NOT_COMPUTED)} == set()
    assert len(comparison.agreed) > 100


def test_the_samples_use_every_rule(results):
    assert sorted(map(str, results[1])) == []


def test_modules_run_in_the_other_domains(results):
    modules = results[0]["s64"].modules | results[0]["f32"].modules
    for op, module in modules.items():
        terms, parameters = Terms(), module.entry.parameters
        symbols = [terms.input(each.name, each.array.dims, each.array.dtype) for each in parameters]
        ones = [np.ones(each.array.dims, each.array.dtype) for each in parameters]
        for domain, inputs in ((terms, symbols), (Bounds(), ones)):
            shapes = [(value.shape, value.dtype) for value in hlo.evaluate(module, domain, inputs)]
            assert shapes == [(shape.dims, shape.dtype) for shape in module.entry.root.shape], op


@pytest.mark.parametrize(
    ("op", "arguments", "keywords", "overwritten"),
    [
        (aten.copy_.default, [meta(2, 3), meta(3)], {}, 0),
        (aten.fill_.Scalar, [meta(2), 1], {}, 0),
        (aten.zero_.default, [meta(2)], {}, 0),
        (aten.mm.out, [meta(2, 3), meta(3, 2)], {"out": meta(2, 2)}, 2),
        (aten.addmm_.default, [meta(2, 2), meta(2, 3), meta(3, 2)], {"beta": 0}, 0),
    ],
)
def test_does_not_read_what_it_only_overwrites(op, arguments, keywords, overwritten):
    entry = hlo.parse(lower(op, arguments, keywords), "test.hlo").entry
    assert not any(entry.parameters[overwritten] in each.operands for each in entry.instructions)


def test_cpu_tensors_are_constants_and_the_cache_tells_scalars_apart():
    def product(factor):
        module = hlo.parse(lower(aten.mul.Tensor, [meta(dtype=torch.int32), factor], {}), "test.hlo")
        return repr(hlo.evaluate(module, EXACT, [np.array(3, np.int32)])[0].item())

    factors = [1, 1.0, 0.0, -0.0, torch.tensor(2), torch.tensor(4)]
    assert list(map(product, factors)) == ["3", "3.0", "0.0", "-0.0", "6", "12"]


def test_runs_inside_a_backend_and_takes_its_device():
    with torch._C.DisableTorchFunction(), torch.inference_mode():
        text = lower(aten.arange.default, [3], {"device": torch.device("cuda", 0), "dtype": torch.bfloat16})
    assert hlo.evaluate(hlo.parse(text, "test.hlo"), EXACT, [])[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (aten.nonzero.default, [meta(3)]),
        (aten.index.Tensor, [meta(3), [meta(3, dtype=torch.bool)]]),
        (aten.uniform_.default, [meta(3)]),
        (aten.native_dropout.default, [meta(3), 0.5, True]),
        (aten.neg.default, [meta(3, dtype=torch.complex64)]),
        (aten.mul.Tensor, [meta(3), 1j]),
        (aten.as_strided.default, [meta(4), [2], [2]]),
        (aten.empty.memory_format, [[3]]),
        (aten._local_scalar_dense.default, [meta()]),
    ],
)
def test_refuses_by_name(op, arguments):
    with pytest.raises(Unsupported, match=str(op)):
        lower(op, arguments, {})
