"""Every form of an instruction that is compared with a GPU, with the kinds of its results and operands."""

import random
import re
from typing import NamedTuple

import numpy as np

from support import isa
from support.recordings import form_module
from support.scalar_forms import INTEGER, ORDER, PATTERNS, ROUND, WHOLE, expand, operands_of, special_rows
from support.scalar_forms import register_widths as widths_of


class Form(NamedTuple):
    """`text` reads %i0... and writes %o0... A source's kind is followed by `:bits` if its register is wider."""

    name: str
    text: str
    results: tuple[str, ...]
    sources: tuple[str, ...]

    def module(self):
        return form_module(self.text, *([_bits(kind) for kind in kinds] for kinds in (self.results, self.sources)))


def _bits(kind):
    return int(kind.partition(":")[2]) if ":" in kind else isa.width(kind)


def registers(letter, count, first=0):
    return ", ".join(f"%{letter}{i}" for i in range(first, first + count))


SIGNS, WORDS = "{s32,u32}", "{s32,u32}.{s32,u32}.{s32,u32}"
# A pattern, and the kinds of its result and sources. T is the instruction's last type, and D its first.
_OTHERS = f"""
    {{ex2,lg2,sin,cos,rcp,sqrt,rsqrt}}.approx{{,.ftz}}.f32 T T | div.{{approx,full}}{{,.ftz}}.f32 T T T
    tanh.approx.{{f32,f16,bf16,f16x2,bf16x2}} T T | ex2.approx.{{f16,f16x2,ftz.bf16,ftz.bf16x2}} T T
    {{rcp.approx.ftz,rsqrt.approx,rsqrt.approx.ftz}}.f64 T T | copysign.f{{32,64}} T T T
    {{add,sub,mul}}.{{f16,bf16,f32,f64,ftz.f32,sat.f32}} T T T | mad.{ROUND}.{{f32,ftz.f32,sat.f32,f64}} T T T T
    {{min,max}}{{,.NaN}}.xorsign.abs.{{f16,bf16,f32,f16x2,bf16x2}} T T T | {{min,max}}.ftz.NaN.{{f16,f16x2,f32}} T T T
    {{neg,abs}}.ftz.f16x2 T T | fma.rn.ftz.relu.f16{{,x2}} T T T T | mad24.hi.{{s32,u32,sat.s32}} T T T T
    slct.{{b16,u32,f32,f64}}.{{s32,f32}} D D D T | slct.ftz.u32.f32 D D D T | selp.{{b16,s32,f32,f64}} T T T pred
    prmt.b32.{{f4e,b4e,rc8,ecl,ecr,rc16}} b32 b32 b32 b32 | {{dp4a,dp2a.lo,dp2a.hi}}.{SIGNS}.{SIGNS} b32 b32 b32 b32
    cvt.pack.sat.{{s,u}}16.s32 b32 s32 s32 | cvt.pack.sat.{{s,u}}{{2,4,8}}.s32.b32 b32 s32 s32 b32
    set.{ORDER}.{{u32.f32,ftz.f32.f32,s32.f64,f16.f32,bf16.f32,u16.f16,u32.f16x2,s32.bf16x2,ftz.f16.f16}} D T T
    setp.{{lt,neu}}.{{and,or,xor}}.{{f16,f32,f64}} pred T T pred | set.le.{{and,or,xor}}.f32.{INTEGER} D T T pred
    setp.{ORDER}.ftz.f16 pred T T | cvt.{WHOLE}.ftz.{{u8,s16,u32,u64}}.f32 D T | cvt.{WHOLE}.sat.{{f16.f16,f64.f64}} D T
    cvt.{ROUND}.sat.{{f16,f32,f64}}.{{s16,u32,s64}} D T | cvt.{ROUND}.sat.{{f16,f32}}.f64 D T
    cvt.{ROUND}.ftz.bf16.f32 D T | cvt.{{sat.f32.f16,sat.f64.f16,sat.f64.f32,ftz.f32.f16,sat.f16.f16,f32.f32}} D T
    {{vadd,vsub,vabsdiff,vmin,vmax}}.{WORDS}{{,.sat}} b32 b32 b32
    {{vadd,vsub,vabsdiff,vmin,vmax}}.{WORDS}{{,.sat}}.{{add,min,max}} b32 b32 b32 b32
    {{vadd,vsub,vavrg,vabsdiff,vmin,vmax}}{{2,4}}.{WORDS}{{,.sat,.add}} b32 b32 b32 b32
    {{vshl,vshr}}.{SIGNS}.{SIGNS}.u32{{,.sat}}.{{clamp,wrap}} b32 b32 b32
    {{vshl,vshr}}.{SIGNS}.{SIGNS}.u32{{,.sat}}.clamp.{{add,max}} b32 b32 b32 b32
    vset.{SIGNS}.{SIGNS}.{{eq,lt,ge}} b32 b32 b32 | vset.{SIGNS}.{SIGNS}.gt.{{add,min,max}} b32 b32 b32 b32
    vset{{2,4}}.{SIGNS}.{SIGNS}.{{ne,le,gt}}{{,.add}} b32 b32 b32 b32
"""


def _single(name, result, sources):
    return Form(name, f"{name} %o0, {registers('i', len(sources))};", (result,), tuple(sources))


def _scalars():
    for name in (name for pattern in PATTERNS.split() for name in expand(pattern)):
        model = isa.model_of(name)
        kinds = zip(model.sources, widths_of(name), strict=True)
        yield _single(name, model.result, [kind if isa.width(kind) == n else f"{kind}:{n}" for kind, n in kinds])
    for pattern, *signature in (entry.split() for entry in re.split(r"[|\n]", _OTHERS.strip())):
        for name in expand(pattern):
            types = [word for word in name.split(".") if isa.TYPE.fullmatch(word)]
            result, *sources = ({"D": types[0], "T": types[-1]}.get(kind, kind) for kind in signature)
            yield _single(name, result, sources)
    for name in expand("bfe.{s,u}{32,64}"):
        yield _single(name, name[-3:], [name[-3:], "u32", "u32"])._replace(name=f"{name} beyond a byte")
    for name in expand("bfi.b{32,64}"):
        yield _single(name, name[-3:], [name[-3:], name[-3:], "u32", "u32"])._replace(name=f"{name} beyond a byte")


def _carries():
    for kind in ("u32", "s32", "u64", "s64"):
        for first, second in [("add", "addc"), ("sub", "subc"), ("mad.lo", "madc.hi"), ("mad.hi", "madc.lo")]:
            count = 3 if "mad" in first else 2
            text = (
                f"{first}.cc.{kind} %o0, {registers('i', count)}; {second}.cc.{kind} %o1, {registers('i', count, 1)};"
            )
            text += f" {'subc' if first == 'sub' else 'addc'}.{kind} %o2, 0, 0;"
            yield Form(f"{first}.cc.{kind}", text, (kind,) * 3, (kind,) * (count + 1))


def _atomics():
    """Each thread has a cell of its own."""
    names = """{and,or,xor,exch,cas}.b{32,64} cas.b16 add.{u32,s32,u64,f32,f64} {inc,dec}.u32 {min,max}.{s,u}{32,64}
        add.noftz.{f16,bf16}{,x2}"""
    cells = {
        "global": "cvta.to.global.u64 %cell, %d;",
        "shared": ".shared .align 8 .b8 cells[8192]; mov.u64 %cell, cells; mad.wide.u32 %cell, %t, 8, %cell;",
    }
    for space, start in cells.items():
        for name in (name for pattern in names.split() for name in expand(pattern)):
            kind, count = name.rpartition(".")[2], 2 if "cas" in name else 1
            word = f"{space}.b{isa.width(kind)}"
            text = f""".reg .b64 %cell; {start} st.{word} [%cell], %i0;
                atom.{space}.{name} %o0, [%cell], {registers("i", count, 1)}; ld.{word} %o1, [%cell];"""
            sources = (f"u1:{isa.width(kind)}",) * 2 + (kind,) if "cas" in name else (kind, kind)
            yield Form(f"atom.{space}.{name}", text, (kind, kind), sources)


def _warps():
    for name in expand("shfl.sync.{up,down,bfly,idx}.b32"):
        yield Form(name, f"{name} %o0|%o1, %i0, %i1, %i2, -1;", ("b32", "pred"), ("b32",) * 3)
    for name in expand("redux.sync.{add.s32,add.u32,min.s32,min.u32,max.s32,max.u32,and.b32,or.b32,xor.b32}"):
        yield Form(name, f"{name} %o0, %i0, -1;", ("b32",), ("b32",))
    for kind in ("b32", "b64"):
        sources = (f"u2:{kind[1:]}",)
        yield Form(f"match.any.{kind}", f"match.any.sync.{kind} %o0, %i0, -1;", ("b32",), sources)
        yield Form(f"match.all.{kind}", f"match.all.sync.{kind} %o0|%o1, %i0, -1;", ("b32", "pred"), sources)
    yield Form("elect", "elect.sync %o0|%o1, -1;", ("b32", "pred"), ("b32",))


def scalar_forms():
    return [*_scalars(), *_carries(), *_atomics(), *_warps()]


def _ordinary(kind, rng):
    """A number near 1, whose sums cancel and round where those of edges and of random bits do not."""
    if kind.endswith("x2"):
        return _ordinary(kind[:-2], rng) << isa.width(kind) // 2 | _ordinary(kind[:-2], rng)
    if kind in isa.FORMATS:
        return isa.encode(rng.gauss(0, 2), kind, ["satfinite"])
    return rng.getrandbits(rng.randint(1, isa.width(kind)))


def scalar_operands(sources, lanes, seed):
    """As u64 [operand, lane]. There are more lanes if the sources have special values."""
    kinds, rng = [kind.partition(":")[0] for kind in sources], random.Random(f"{sources} {seed}")
    rows = [
        *zip(*(operands_of(kind, rng, lanes - lanes // 4) for kind in kinds), strict=True),
        *([_ordinary(kind, rng) for kind in kinds] for _ in range(lanes // 4)),
        *special_rows(kinds),
    ]
    return np.array(rows, np.uint64).T.copy()
