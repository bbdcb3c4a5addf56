"""Evaluates a JAX function with every float widened to float64, exactly or with noise for each rounding."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from kernvet import Unsupported

_CALLS = {"jit": "jaxpr", "pjit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_SUMS = {"reduce_sum", "dot_general", "cumsum", "conv_general_dilated"}
_ROUNDING = _SUMS | {
    *("add", "add_any", "sub", "mul", "div", "square", "integer_pow", "pow", "sqrt", "rsqrt", "exp", "exp2", "expm1"),
    *("log", "log1p", "logistic", "tanh", "cosh", "sinh", "sin", "cos", "erf", "erfc"),
}


def widened(traced: core.ClosedJaxpr) -> Callable[..., list[np.ndarray]]:
    """A function of the arguments and a sample's number.

    Sample 0 is the plain result. In the others, each operation errs by up to one rounding of the type that it had, so
    their spread shows the error that the function has in its own types, even where a real run is exact by luck.
    With `at_least`, no type counts as having a smaller epsilon than that.
    """

    @jax.jit
    def run(arguments: Sequence[Any], sample: Any, at_least: Any) -> list[Any]:
        count = itertools.count(1)

        def noisy(value: Any, dtype: Any) -> Any:
            if not jnp.issubdtype(dtype, jnp.floating):
                return value
            cells = jnp.arange(1.0, value.size + 1).reshape(value.shape)
            epsilon = jnp.maximum(jnp.finfo(dtype).eps.item(), at_least)
            return value * (1 + epsilon / 2 * jnp.sin(sample * next(count) * cells * (cells + 97.3)))

        return _evaluated(traced, arguments, noisy)

    def evaluate(arguments: Sequence[np.ndarray], sample: int, at_least: float = 0.0) -> list[np.ndarray]:
        with jax.enable_x64(True):
            wide = [each.astype(_wide(each.dtype)) for each in arguments]
            return list(map(np.asarray, run(wide, float(sample), at_least)))

    return evaluate


def _wide(dtype: Any) -> Any:
    return np.dtype(np.float64) if jnp.issubdtype(dtype, jnp.floating) else dtype


def _evaluated(traced: core.ClosedJaxpr, arguments: Sequence[Any], noisy: Callable[[Any, Any], Any]) -> list[Any]:
    jaxpr = traced.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def read(atom: Any) -> Any:
        return jnp.asarray(atom.val if isinstance(atom, core.Literal) else values[atom], _wide(atom.aval.dtype))

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, list(map(read, equation.invars))
        if name in _CALLS:
            results = _evaluated(equation.params[_CALLS[name]], operands, noisy)
        elif any(isinstance(each, core.Jaxpr | core.ClosedJaxpr) for each in equation.params.values()):
            raise Unsupported(f"the reference's `{name}` cannot be widened to float64")
        else:
            dtype = equation.outvars[0].aval.dtype
            if name in _SUMS and jnp.issubdtype(dtype, jnp.floating):
                # A sum errs in proportion to its terms, however far they cancel.
                operands[0] = noisy(operands[0], jnp.promote_types(dtype, jnp.float32))
            params = {key: _wide(each) if isinstance(each, np.dtype) else each for key, each in equation.params.items()}
            results = equation.primitive.bind(*operands, **params)
            results = results if equation.primitive.multiple_results else [results]
            narrows = name == "convert_element_type" and dtype.itemsize < equation.invars[0].aval.dtype.itemsize
            if name in _ROUNDING or narrows:
                results = [noisy(results[0], dtype)]
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))
