"""The kernels recorded on an H200, against JAX references that are right and ones that are slightly wrong."""

import json

import jax
import jax.numpy as jnp
import pytest

import kernvet
from support.recordings import H200


def gelu(x, scale=0.70710678):
    return 0.5 * x * (1 + jax.scipy.special.erf(x * scale))


def rotary(x, angle, sign=1):
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([x[:, 0] * cos - x[:, 1] * sin, x[:, 1] * cos + sign * x[:, 0] * sin], 1)


def matmul(a, b):
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def attention(q, k, v, scale=0.125):
    return (jax.nn.softmax(matmul(q, k.T) * scale, axis=1) @ v.astype(jnp.float32)).astype(q.dtype)


def layer_norm(x, w, b, epsilon=1e-5):
    x = x.astype(jnp.float32)
    return ((x - x.mean(1, keepdims=True)) / jnp.sqrt(x.var(1, keepdims=True) + epsilon) * w + b).astype(w.dtype)


def cross_entropy(x, label):
    return jax.nn.logsumexp(x, axis=1) - x[jnp.arange(len(x)), label]


def short_matmul(a, b):
    return matmul(a[:, 1:], b[1:])


HALF_MATMUL = lambda a, b: a @ b, lambda a, b: short_matmul(a, b).astype(a.dtype)
ATTENTION = lambda q, k, v: attention(q, k, v), lambda q, k, v: attention(q, k, v, 0.13)
# A right reference and a wrong one.
REFERENCES = {
    "nvcc_cub_reduce": (lambda x: x.sum(1), lambda x: x[:, :-1].sum(1)),
    "nvcc_gelu_erf": (lambda x: jax.nn.gelu(x, approximate=False), lambda x: gelu(x, 0.7071)),
    "nvcc_histogram": (
        lambda x, y: y + jnp.bincount(x, length=64),
        lambda x, y: y + jnp.minimum(jnp.bincount(x, length=64), 999),
    ),
    "nvcc_rotary": (lambda x, angle: rotary(x, angle), lambda x, angle: rotary(x, angle, 1.0001)),
    "nvcc_wmma_matmul": (matmul, short_matmul),
    "triton_argmax_sm80": (lambda x: x.argmax(1), lambda x: 199 - x[:, ::-1].argmax(1)),
    "triton_attention_sm80": ATTENTION,
    "triton_attention_sm90": ATTENTION,
    "triton_axpy_sm80": (lambda x, y: 2 * x + y, lambda x, y: jnp.where(x == 1234.5, 0, 2 * x + y)),
    "triton_cross_entropy_sm80": (cross_entropy, lambda x, label: cross_entropy(x, jnp.minimum(label, 298))),
    "triton_layernorm_sm80": (lambda x, w, b: layer_norm(x, w, b), lambda x, w, b: layer_norm(x, w, b, 1e-6)),
    "triton_matmul_f16_sm80": HALF_MATMUL,
    "triton_matmul_f16_sm90": HALF_MATMUL,
    "triton_matmul_tf32_sm80": (matmul, short_matmul),
    "triton_softmax_sm80": (lambda x: jax.nn.softmax(x), lambda x: jax.nn.softmax(x * 1.001)),
}


def recorded(name):
    folder = H200 / "kernels" / name
    case = json.loads((folder / "case.json").read_text())
    args = [
        f"{arg['name']}: {arg['dtype']} = {arg['value']}"
        if arg["role"] == "scalar"
        else f"{arg['name']}: {arg['role']} {arg['dtype']}{arg['shape']}"
        for arg in case["args"]
    ]
    assume = [f"0 <= {arg['name']} < {arg['below']}" for arg in case["args"] if arg["role"] == "in" and "below" in arg]
    launch = {key: case[key] for key in ("entry", "grid", "block", "shared_bytes")}
    return kernvet.ptx_kernel(src=folder / "kernel.ptx", args=args, assume=assume, **launch)


@pytest.mark.parametrize("name", REFERENCES)
def test_the_right_formula_is_proved(name):
    report = kernvet.equiv(recorded(name), reference=REFERENCES[name][0], seconds=600)
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize("name", [name for name in REFERENCES if not name.endswith("sm90")])
def test_a_slightly_wrong_formula_is_refuted(name):
    report = kernvet.equiv(recorded(name), reference=REFERENCES[name][1], seconds=600)
    assert [finding.kind for finding in report.findings] == ["wrong_value"], str(report)


def test_a_proof_names_the_routines_that_it_recognised():
    assert "erff" in str(kernvet.equiv(recorded("nvcc_gelu_erf"), reference=lambda x: gelu(x)))
