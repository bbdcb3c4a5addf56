"""What a Pallas kernel has not set is undefined, whatever Pallas's interpreter fills it with."""

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl

import kernvet


def largest_of_ten(limit):
    def kernel(x_ref, y_ref):
        is_inside = pl.program_id(0) * 4 + jnp.arange(4) < limit
        y_ref[...] = jnp.where(is_inside, x_ref[...], 0).max(keepdims=True)

    blocks = {"in_specs": [pl.BlockSpec((4,), lambda i: (i,))], "out_specs": pl.BlockSpec((1,), lambda i: (i,))}
    call = pl.pallas_call(kernel, jax.ShapeDtypeStruct((3,), jnp.uint32), grid=(3,), **blocks)
    return kernvet.jax_kernel(src=lambda x: call(x).max(), args=["y: out u32[1]", "x: in u32[10]"])


@pytest.mark.parametrize(("limit", "kinds"), [(10, []), (11, ["uninitialized_read"])])
def test_the_padding_of_a_block_must_be_masked(limit, kinds):
    report = kernvet.equiv(largest_of_ten(limit), lambda x: x.max())
    assert [finding.kind for finding in report.findings] == kinds and report.ok == (not kinds), str(report)
