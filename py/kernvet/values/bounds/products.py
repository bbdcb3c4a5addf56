"""Matrix products in a few calls of BLAS. Callers silence numpy's warnings."""

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.values.bounds import loops, taints
from kernvet.values.bounds.formats import Format
from kernvet.values.bounds.records import CELL, LOOSE_ZERO, OVERFLOW, RECORD, UNDERFLOW, UNKNOWN, Enclosure
from kernvet.values.domain import Abstract


def _grains(mid: Array, axis: int) -> Array:
    grains = np.empty(mid.size, np.int16)
    loops.find_grains(mid.ravel(), grains)
    return np.asarray(grains.reshape(mid.shape).min(axis, keepdims=True))


def _either(rows: Array, columns: Array) -> Array:
    """For each cell of the product, the union of the flags in its row and its column."""
    return np.asarray(np.bitwise_or.reduce(rows, -1, keepdims=True) | np.bitwise_or.reduce(columns, -2, keepdims=True))


def _finite(x: Enclosure) -> tuple[Array, Array]:
    """Magnitudes and radii, with 0 for whatever is not a finite number."""
    usable = np.isfinite(x.mid) & np.isfinite(x.radius)
    if usable.all():
        return np.abs(x.mid), x.radius
    return np.where(usable, np.abs(x.mid), 0.0), np.where(usable, x.radius, 0.0)


def matmul(left: Enclosure, right: Enclosure, form: Format) -> Abstract:
    """Each cell is an open chain of its products."""
    mid = left.mid @ right.mid
    (left_size, left_radius), (right_size, right_radius) = _finite(left), _finite(right)
    left_reach, right_reach = left_size + left_radius, right_size + right_radius
    mass, radius = left_reach @ right_reach, np.zeros(mid.shape)
    if left_radius.any():
        radius += left_radius @ right_reach
    if right_radius.any():
        radius += left_size @ right_radius
    terms: Array | int = left.mid.shape[-1]
    if not (left_reach.all() and right_reach.all()):
        terms = (left_reach != 0).astype(np.float32) @ (right_reach != 0).astype(np.float32)

    grain = np.minimum(_grains(left.mid, -1) + _grains(right.mid, -2), loops.NO_GRAIN)
    exact = (radius == 0) & (grain >= form("min_grain")) & (np.frexp(mass)[1] <= grain + form("precision"))
    radius += np.where(exact, 0.0, form("product_unit") * mass + terms * form("floor"))

    finite = np.isfinite(mid)
    special = _either(~np.isfinite(left.mid), ~np.isfinite(right.mid))
    overflows = (mass >= form("limit")) | np.isnan(mid)
    sign_in_doubt = _either(left_radius > left_size, right_radius > right_size)
    lost = _either(np.isinf(left.radius), np.isinf(right.radius)) | np.where(special, sign_in_doubt, overflows)
    rows, columns = (
        np.bitwise_or.reduce(left.flags, -1, keepdims=True),
        np.bitwise_or.reduce(right.flags, -2, keepdims=True),
    )
    flags = (
        (taints.as_factors(rows) | taints.as_factors(columns)) & (OVERFLOW | taints.ALL) | LOOSE_ZERO | taints.SUMMED
    )
    flags |= np.where(exact, 0, form.limits["taint"][0])

    out = np.empty(mid.shape, RECORD)
    out["mid"], out["mass"], out["grain"] = mid, mass, grain
    out["radius"], out["terms"] = np.where(finite, radius, 0.0), np.where(finite, terms, 0)
    out["flags"] = flags | overflows * OVERFLOW | ((mass < form("normal")) & (terms > 0)) * UNDERFLOW
    out["form"] = np.where(lost, UNKNOWN, int(form("form")))
    return Abstract(out.view(CELL), form.dtype)
