"""The forms of the tensor cores' instructions that are compared with a GPU.

A source's kind is `type/spread:bits`: a register full of elements of that type, drawn as `_SPREADS` says.
"""

import itertools
import zlib

import ml_dtypes
import numpy as np

from kernvet.ptx.instructions.matrix.products import ELEMENTS
from support import isa
from support.forms import Form, registers

THREADS = 128
_SPREADS = ("normal", "wide", "tiny", "special")
_BYTES = list(itertools.product(("s8", "u8"), repeat=2))
_EIGHT_BIT_FLOATS = list(itertools.product(("e4m3", "e5m2"), repeat=2))
# Fills 8 KiB of shared memory from %i0 to %i7. %base is its address, and %t still the thread's number.
_SHARED = (
    ".shared .align 1024 .b8 tile[8192]; .reg .b32 %base, %at; mov.u32 %base, tile; mad.lo.u32 %at, %t, 8, %base;"
    + "".join(f" st.shared.b64 [%at+{1024 * i}], %i{i};" for i in range(8))
    + " fence.proxy.async; bar.sync 0;"
)


def _held(kind, elements, spread):
    """The registers that hold so many of a thread's elements."""
    bits = max(32, isa.width(kind))
    return (f"{kind}/{spread}:{bits}",) * (elements * isa.width(kind) // bits)


def _results(kind, elements):
    return ("f16x2",) * (elements // 2) if kind == "f16" else (kind,) * elements


def _spreads(kind):
    return _SPREADS if kind[0] not in "su" else ("normal",)


def _sum_spread(spread):
    return "tiny_sums" if spread == "tiny" else spread


def _braced(letter, *counts, first=0):
    starts = itertools.accumulate(counts, initial=first)
    return ", ".join(f"{{{registers(letter, count, start)}}}" for count, start in zip(counts, starts, strict=False))


def _mma():
    forms = [(16, 8, k, d, "f16", "f16", "") for k in (8, 16) for d in ("f16", "f32")]
    forms += [(16, 8, k, "f32", a, a, "") for a, ks in (("bf16", (8, 16)), ("tf32", (4, 8))) for k in ks]
    forms += [(16, 8, k, d, a, b, "") for k in (16, 32) for d in ("f16", "f32") for a, b in _EIGHT_BIT_FLOATS[::3]]
    forms += [(16, 8, 32, "f32", "e4m3", "e5m2", "")]
    forms += [(m, 8, k, "f64", "f64", "f64", "") for m, k in ((8, 4), (16, 4), (16, 8), (16, 16))]
    forms += [(8, 8, 4, "f64", "f64", "f64", rounding) for rounding in ("rz.", "rm.", "rp.")]
    for (m, k), (a, b), flag in itertools.product(((8, 16), (16, 16), (16, 32)), _BYTES[:3], ("", "satfinite.")):
        forms += [(m, 8, k, "s32", a, b, flag), (m, 8, 2 * k, "s32", a[0] + "4", b[0] + "4", flag)]
    for m, n, k, d, a, b, flag in forms:
        name = f"mma.sync.aligned.m{m}n{n}k{k}.row.col.{flag}{d}.{a}.{b}.{d}"
        yield from _on_registers(name, (d, m * n // 32), (a, m * k // 32), (b, k * n // 32), (d, m * n // 32))
    for orders, (d, c) in itertools.product(("row.col", "col.row"), [("f16", "f16"), ("f32", "f16"), ("f32", "f32")]):
        name = f"mma.sync.aligned.m8n8k4.{orders}.{d}.f16.f16.{c}"
        yield from _on_registers(name, (d, 8), ("f16", 4), ("f16", 4), (c, 8))


def _on_registers(name, d, a, b, c):
    for spread in _spreads(a[0]):
        results, held = _results(*d), [_held(*a, spread), _held(*b, spread), _held(*c, _sum_spread(spread))]
        text = f"{name} {_braced('o', len(results))}, {_braced('i', *map(len, held))};"
        yield Form(f"{name} {spread}", text, results, sum(held, ()))


def _descriptor(register, start, leading, stride, swizzle):
    fields = leading // 16 << 16 | stride // 16 << 32 | swizzle << 62
    return f"""add.u32 %at, %base, {start}; bfe.u32 %at, %at, 4, 14; cvt.u64.u32 {register}, %at;
        or.b64 {register}, {register}, {fields:#x};"""


def _warpgroup(d, a, b, spread="normal", swizzle=0, transposed=False, in_registers=False, keeps=1, sign=1, flag=""):
    n, width = 16, (16, 128, 64, 32)[swizzle]
    results, sums = _results(d, n // 2), _held(d, n // 2, _sum_spread(spread))
    left = _held(a, 128 // isa.width(a), spread) if in_registers else ()
    # Along K the two chunks of a row lie side by side, unless there is no swizzle.
    offsets = (16 * width, 8 * width) if transposed or not swizzle else (16, 8 * width)
    settings = [sign, 1] * (d != "s32") + [int(transposed)] * (2 - in_registers) * (isa.width(a) == 16)
    name = f"wgmma.mma_async.sync.aligned.m64n{n}k{256 // isa.width(a)}.{flag}{d}.{a}.{b}"
    factors = f"{_braced('i', 4, first=8 + len(sums)) if left else '%left'}, %right"
    text = f"""{_SHARED} .reg .b64 %left, %right; .reg .pred %keeps; setp.ne.u32 %keeps, {keeps}, 0;
        {_descriptor("%left", 0, *offsets, swizzle)} {_descriptor("%right", 4096, *offsets, swizzle)}
        {" ".join(f"mov.b32 %o{i}, %i{8 + i};" for i in range(len(sums)))} wgmma.fence.sync.aligned;
        {name} {_braced("o", len(sums))}, {", ".join(map(str, [factors, "%keeps", *settings]))};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    traits = [spread, f"swizzle {swizzle}"] + ["transposed"] * transposed + ["in registers"] * in_registers
    traits += ["afresh"] * (not keeps) + ["negated"] * (sign < 0)
    return Form(" ".join([name, *traits]), text, results, (f"{a}/{spread}:64",) * 8 + sums + left)


def _wgmma():
    floats = [("f16", "f16", "f16"), *(("f32", a, a) for a in ("f16", "bf16", "tf32"))]
    floats += [(d, a, b) for d in ("f16", "f32") for a, b in _EIGHT_BIT_FLOATS if d == "f32" or a == b]
    for types in floats:
        yield from (_warpgroup(*types, spread) for spread in _SPREADS)
        yield from (_warpgroup(*types, **setting) for setting in ({"in_registers": True}, {"keeps": 0}, {"sign": -1}))
    yield from (_warpgroup("s32", a, b, flag=flag) for a, b in _BYTES for flag in ("", "satfinite."))
    for swizzle, transposed in list(itertools.product(range(4), (False, True)))[1:]:
        yield _warpgroup("f32", "f16", "f16", swizzle=swizzle, transposed=transposed)


def _wmma():
    """Fragments, which the ISA leaves opaque, are among the results."""
    usual = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
    forms = [(*shape, a, d) for shape in usual for a, d in (("f16", "f16"), ("f16", "f32"), ("bf16", "f32"))]
    forms += [(*shape, "s8", "s32") for shape in usual]
    forms += [(16, 16, 8, "tf32", "f32"), (8, 8, 4, "f64", "f64"), (8, 8, 32, "u4", "s32")]
    for (m, n, k, a, d), orders in itertools.product(forms, [("row", "col"), ("col", "row")]):
        if a == "u4" and orders[0] == "col":
            continue
        shape, word, results = f"m{m}n{n}k{k}", f"b{max(32, isa.width(a))}", _results(d, m * n // 32)
        counts = [len(_held(a, 16 if a == "f16" else side * k // 32, "")) for side in (m, n)]
        left, right = (_braced("o", count, first=first) for count, first in zip(counts, (0, counts[0]), strict=True))
        sums, types = _braced("o", len(results), first=sum(counts)), f"{d}.{d}" if a == "f16" else f"{d}.{a}.{a}.{d}"
        name = f"wmma.mma.sync.aligned.{'.'.join(orders)}.{shape}.{types}"
        text = f"""{_SHARED} wmma.load.a.sync.aligned.{orders[0]}.{shape}.shared.{a} {left}, [%base], 32;
            wmma.load.b.sync.aligned.{orders[1]}.{shape}.shared.{a} {right}, [%base+4096], 32;
            {name} {sums}, {left}, {right}, {_braced("i", len(results), first=8)};"""
        sources = (f"{a}/normal:64",) * 8 + _held(d, m * n // 32, "normal")
        yield Form(name, text, (word,) * sum(counts) + results, sources)
        if a != "bf16":
            name = f"wmma.load.c.sync.aligned.{orders[0]}.{shape}.shared.{d}"
            text = f"{_SHARED} {name} {_braced('o', len(results))}, [%base], 32;"
            yield Form(name, text, (word,) * len(results), ("u8/normal:64",) * 8)


def _moves():
    row = "mul.lo.u32 %at, %t, 37; and.b32 %at, %at, 127; mad.lo.u32 %at, %at, 16, %base;"
    for count, flag in itertools.product((1, 2, 4), ("", ".trans")):
        form, filling = f"sync.aligned.m8n8.x{count}{flag}.shared.b16", ("u8/normal:64",) * 8
        text = f"{_SHARED} {row} ldmatrix.{form} {_braced('o', count)}, [%at];"
        yield Form(f"ldmatrix.{form}", text, ("b32",) * count, filling)
        text = f"""{_SHARED} {row} stmatrix.{form} [%at], {_braced("i", count, first=8)}; bar.sync 0;
            mad.lo.u32 %at, %t, 16, %base; ld.shared.v2.b64 {_braced("o", 2)}, [%at];"""
        yield Form(f"stmatrix.{form}", text, ("b64",) * 2, filling + ("u8/normal:32",) * count)


def matrix_forms():
    return [*_mma(), *_wgmma(), *_wmma(), *_moves()]


def _elements(name, spread, count, rng):
    dtype = ELEMENTS[name]
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, count, endpoint=True)
        # Half of the sums lie where a product can overflow them.
        return np.where((name == "s32") & (values % 2 == 0), limits.max - values % 4096, values).astype(dtype)
    limits, values = ml_dtypes.finfo(dtype), rng.normal(size=count)
    least = float(limits.smallest_normal)
    if spread == "wide":
        values *= 2.0 ** rng.integers(-6, 5, count)
    elif spread == "tiny":
        values *= rng.choice([0, least / 8, least, 1], count, p=[0.3, 0.3, 0.3, 0.1])
    elif spread == "tiny_sums":
        values *= rng.choice([0, least], count)
    elif spread == "special":
        odd = rng.choice([np.inf, -np.inf, np.nan, -0.0, float(limits.max), -float(limits.max)], count)
        values = np.where(rng.random(count) < 0.03, odd, values)
    return values.astype(dtype)


def matrix_operands(sources, seed):
    """As u64 [operand, lane]. A row depends on its kind and place alone, so that forms share most of theirs."""
    rows = []
    for place, kind in enumerate(sources):
        name, spread, bits = kind.replace(":", "/").split("/")
        rng = np.random.default_rng([zlib.crc32(kind.encode()), place, seed])
        count = THREADS * int(bits) // 8 // ELEMENTS[name].itemsize
        rows.append(_elements(name, spread, count, rng).view(f"u{int(bits) // 8}"))
    return np.array(rows, np.uint64)
