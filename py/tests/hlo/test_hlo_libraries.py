"""What XLA leaves to a library or expands in a way of its own. Its results must lie within bounds that are tight."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.linalg import solve_triangular

from kernvet import hlo
from kernvet.compilers.isolation.example import named, portable
from kernvet.frontends.hlo.formats import stablehlo_to_text
from kernvet.fuzz.trial import Trial
from kernvet.support.deadlines import Deadline


def values(shape, dtype):
    rng = np.random.default_rng(0)
    return (rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype[0] == "c" else 0)).astype(dtype)


def dominant(shape, dtype):
    return (values(shape, dtype) / 8 + 2 * np.eye(shape[-1])).astype(dtype)


def written(lines):
    return hlo.parse(f"ENTRY main {{ {lines} }}", "test.hlo")


def traced(function, *arrays):
    with jax.enable_x64(True):
        return hlo.parse(stablehlo_to_text(jax.jit(function).lower(*arrays).as_text().encode(), "f"), "f")


def assert_judged_right(module, *draws, share=0.95):
    """The first set of inputs is to be judged. The others are edges, on which there must be no false alarm."""
    program = portable(module)
    for number, arrays in enumerate(draws):
        judgement = Trial(program, None, Deadline()).check(named(program, arrays), thorough=False)
        assert not judgement.findings
        assert number or all(mask.mean() >= share for mask in judgement.judged.values())


@pytest.mark.parametrize(
    ("transform", "shape", "dtype"),
    [
        (lambda x: (jnp.fft.fft(x), jnp.fft.ifft2(x), jnp.fft.irfft2(x), jnp.fft.irfft(x, 67)), (2, 6, 34), "c8"),
        (lambda x: (jnp.fft.rfft(x), jnp.fft.rfft(x[:, :211]), jnp.fft.rfft2(x[:, :5])), (3, 1024), "f4"),
        (lambda x: jnp.fft.irfft(jnp.fft.rfft(x)), (60,), "f8"),
    ],
)
def test_fourier_transforms(transform, shape, dtype):
    x = values(shape, dtype)
    # Whole numbers sum exactly in a matrix product, but not in every fast algorithm.
    assert_judged_right(traced(transform, x), [x], [np.rint(x)], [np.ones_like(x)], [x**8])


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_lapacks_factors_and_solutions(dtype):
    def solve(a, b):
        forms = ((True, 0, False), (False, 1, False), (True, 2, True))
        solved = [solve_triangular(a, b, lower=low, trans=how, unit_diagonal=unit) for low, how, unit in forms]
        return jnp.linalg.cholesky(a), jax.lax.linalg.triangular_solve(a, b.mT, conjugate_a=True), *solved

    a, b = dominant((2, 7, 7), dtype), values((2, 7, 3), dtype)
    assert_judged_right(traced(solve, a, b), [a, b], [np.rint(3 * values(a.shape, dtype)), np.rint(b)])


@pytest.mark.parametrize(("element", "dtype"), [("f32", "f4"), ("c64", "c8")])
def test_triangular_opcodes(element, dtype):
    module = written(f"""
        a = {element}[2,5,5] parameter(0)  b = {element}[2,5,5] parameter(1)
        l = cholesky(a), lower=true  u = cholesky(a), lower=false
        x = triangular-solve(l, b), left_side=true, lower=true, transpose_a=NO_TRANSPOSE
        y = triangular-solve(u, b), transpose_a=ADJOINT
        z = triangular-solve(a, b), lower=true, unit_diagonal=true, transpose_a=TRANSPOSE
        r = tuple(x, y, z)""")
    a, b = dominant((2, 5, 5), dtype), values((2, 5, 5), dtype)
    a[:, range(5), range(5)] = a[:, range(5), range(5)].real
    assert_judged_right(module, [a, b], [np.rint(3 * b), np.rint(b)])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_gamma_functions(dtype):
    x = np.concatenate([values(400, dtype) * scale for scale in (1e-3, 1, 5, 300)]).astype(dtype)
    module = traced(lambda x: (jax.lax.lgamma(x), jax.lax.digamma(x)), x)
    if "custom-call" not in {each.opcode for each in module.instructions}:
        pytest.skip("this release of jax writes them out")
    assert_judged_right(module, [x], [np.rint(x)], [np.abs(x) ** 8])


@pytest.mark.parametrize("words", [2, 3])
def test_random_bits(words):
    module = written(f"""
        s = u64[{words}] parameter(0)
        a = (u64[{words}], u8[3]) rng-bit-generator(s), algorithm=rng_default
        b = (u64[{words}], u32[3,5]) rng-bit-generator(s), algorithm=rng_default
        c = (u64[{words}], u64[5]) rng-bit-generator(s), algorithm=rng_philox
        r = tuple(a, b, c)""")
    assert_judged_right(module, [np.array([2**40 + 7, 2**64 - 2, 9][:words], np.uint64)], share=1)


def test_types_of_two_and_four_bits_and_block_scales():
    module = written("""
        x = f32[64] parameter(0)  w = f4e2m1fn[64] parameter(1)  i = s2[64] parameter(2)  b = u8[16] parameter(3)
        q = f4e2m1fn[64] convert(x)  a = abs(x)  e = f8e8m0fnu[64] convert(a)  scale = f32[64] convert(e)
        wide = f32[64] convert(w)  y = multiply(wide, scale)  m = maximum(w, w)
        j = multiply(i, i)  k = subtract(j, i)  n = s32[64] convert(k)  u = u2[64] convert(n)
        parts = f4e2m1fn[16,2] bitcast-convert(b)  unpacked = f32[16,2] convert(parts)
        r = tuple(q, y, m, n, u, unpacked)""")
    rng = np.random.default_rng(0)
    w, i = (2 * values(64, "f4")).astype(jnp.float4_e2m1fn), rng.integers(-2, 2, 64).astype("i1").astype(jnp.int2)
    rest = [w, i, rng.integers(0, 256, 16, np.uint8)]
    assert_judged_right(module, [np.float32([0.5, -2, 4, 1] * 16), *rest], [5 * values(64, "f4"), *rest])


def test_complex_functions():
    z = values(64, "c8")
    assert_judged_right(traced(lambda z: (jnp.exp2(z), jnp.log2(z), jnp.arctan(z)), z), [z])
