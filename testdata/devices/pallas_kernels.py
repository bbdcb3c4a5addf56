import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _blocks(x, out_block, semantics="parallel"):
    def kernel(x_ref, y_ref):
        y_ref[...] = 2 * x_ref[...]

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(2,),
        in_specs=[pl.BlockSpec((8, 128), lambda i: (i, 0))],
        out_specs=pl.BlockSpec((8, 128), out_block),
        compiler_params=pltpu.CompilerParams(dimension_semantics=[semantics]),
    )(x)


def doubles(x):
    return _blocks(x, lambda i: (i, 0))


def writes_past_the_end(x):
    return _blocks(x, lambda i: (i + 1, 0))


def reads_past_the_end(x):
    def kernel(x_ref, y_ref):
        y_ref[...] = 2 * x_ref[pl.ds(pl.program_id(0) + 8, 16), :]

    return pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), grid=(1,))(x)


def _copies(x, waits_first):
    def kernel(x_ref, y_ref, staged, semaphore):
        copy = pltpu.make_async_copy(x_ref, staged, semaphore)
        copy.start()
        if waits_first:
            copy.wait()
        y_ref[...] = 2 * staged[...]
        if not waits_first:
            copy.wait()

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        scratch_shapes=[pltpu.VMEM(x.shape, jnp.float32), pltpu.SemaphoreType.DMA],
    )(x)


def waits_for_its_copy(x):
    return _copies(x, waits_first=True)


def waits_too_late(x):
    return _copies(x, waits_first=False)


def both_cores_write_one_block(x):
    return _blocks(x, lambda i: (0, 0))
