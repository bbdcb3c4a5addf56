"""The forms of the scalar instructions that `support.isa` models, and operands at their edges."""

import itertools
import re
from functools import cache

from support import isa

INTEGER = "{s,u}{16,32,64}"
NUMBER = "{s8,s16,s32,s64,u8,u16,u32,u64}"
ROUND, WHOLE = "{rn,rz,rm,rp}", "{rni,rzi,rmi,rpi}"
ORDER = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"
PATTERNS = f"""
    {{add,sub,min,max,div,rem,sad}}.{INTEGER} {{mul,mad}}.{{lo,hi}}.{INTEGER} {{mul,mad}}.wide.{{s,u}}{{16,32}}
    {{add,sub,mad.hi}}.sat.s32 {{mul24,mad24}}.lo.{{s,u}}32 mul24.hi.{{s,u}}32 {{neg,abs}}.s{{16,32,64}}
    {{add,min,max}}.{{s,u}}16x2 {{min,max}}.relu.{{s32,s16x2}} {{and,or,xor,not,cnot,shl}}.b{{16,32,64}}
    shr.{{b,s,u}}{{16,32,64}} shf.{{l,r}}.{{wrap,clamp}}.b32 {{popc,clz,brev,bfi}}.b{{32,64}} {{prmt,fns}}.b32
    {{bfe,bfind,bfind.shiftamt}}.{{s,u}}{{32,64}} bmsk.{{wrap,clamp}}.b32 szext.{{wrap,clamp}}.{{s,u}}32
    setp.{{eq,ne,lt,le,gt,ge}}.{INTEGER} setp.{{lo,ls,hi,hs}}.u32 set.lt.{{u32,f32,f16}}.{{s32,f64}}
    {{add,sub,mul,fma}}.{ROUND}{{,.ftz}}{{,.sat}}.f32 {{div,rcp,sqrt}}.{ROUND}{{,.ftz}}.f32
    {{add,sub,mul,fma,div,rcp,sqrt}}.{ROUND}.f64 {{add,sub,fma}}.{ROUND}.f32.{{f16,bf16}} {{add,mul,fma}}.rz.f32x2
    {{add,sub,mul,fma}}.rn{{,.ftz}}{{,.sat}}.f16{{,x2}} {{add,sub,mul,fma}}.rn.bf16{{,x2}}
    fma.rn.relu.{{f16,bf16}}{{,x2}} {{neg,abs,min,max,min.NaN,max.NaN}}.{{f16,bf16,f32,ftz.f16,ftz.f32,f16x2,bf16x2}}
    {{neg,abs,min,max}}.f64 testp.{{finite,infinite,number,notanumber,normal,subnormal}}.f{{32,64}}
    setp.{ORDER}.{{f16,bf16,f32,ftz.f32,f64}} set.{{lt,geu}}.{{u32.f32,f16.f16,f16x2.f16x2,bf16x2.bf16x2}}
    cvt{{,.sat}}.{NUMBER}.{NUMBER} cvt.{ROUND}.{{f16,bf16,f32,f64}}.{NUMBER} cvt.{WHOLE}.{NUMBER}.{{f16,bf16,f32,f64}}
    cvt.{WHOLE}.{{f16.f16,bf16.bf16,f32.f32,f64.f64,ftz.f32.f32,ftz.s32.f32,ftz.s64.f32,sat.f32.f32}}
    cvt.{ROUND}.{{f16.f32,f16.f64,bf16.f32,bf16.f64,f32.f64,f16.bf16,bf16.f16,ftz.f32.f64,ftz.f16.f32,sat.f16.f32}}
    cvt.{{f32.f16,f32.bf16,f64.f16,f64.bf16,f64.f32,ftz.f64.f32,ftz.f32.f32,ftz.f32.bf16,sat.f32.f32,sat.f64.f64}}
    cvt.{{rn,rz}}{{,.relu}}{{,.satfinite}}.{{f16,bf16,f16x2,bf16x2,tf32}}.f32 cvt.rna{{,.satfinite}}.tf32.f32
    cvt.rn.satfinite{{,.relu}}.{{e4m3,e5m2}}x2.{{f32,f16x2}} cvt.rn{{,.relu}}.f16x2.{{e4m3,e5m2}}x2
"""


def expand(pattern):
    parts = re.split(r"\{(.*?)\}", pattern)
    return ["".join(choice) for choice in itertools.product(*(part.split(",") for part in parts))]


@cache
def edges(kind):
    bits = isa.width(kind)
    if kind not in isa.FORMATS:
        near = [
            2**power + step for power in (0, 3, 4, 5, 6, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63) for step in (-1, 0, 1)
        ]
        ties = [2**power + odd * 2 ** (power - p) for power in (30, 62) for p in (8, 11, 24) for odd in (1, 3)]
        return sorted({sign * x % 2**bits for x in near + ties + [tie + 1 for tie in ties] for sign in (1, -1)})
    numbers = [0.0, 0.5, 1, 1.5, 2.5, 127.5, 255.5, 448, 464, 57344, 61440, 65520, float("inf")]
    numbers += [2.0**power for power in (-150, -149, -126, -25, -24, -17, -14, -10, -9, 15, 31, 32, 63, 64)]
    numbers += [1 + odd * 2.0**-precision for precision in (3, 4, 8, 11, 24) for odd in (1, 3)]
    centres = {isa.encode(x, kind) for x in numbers} | {1 << isa.FORMATS[kind][1]}
    top = 1 << bits - 1
    return sorted({(centre + step) % top + sign for centre in centres for step in (-1, 0, 1) for sign in (0, top)})


def operands_of(kind, rng, count):
    if kind.endswith("x2"):
        lows, highs = (operands_of(kind[:-2], rng, count) for _ in "lh")
        return [high << isa.width(kind) // 2 | low for low, high in zip(lows, highs, strict=True)]
    pool = edges(kind) + [rng.getrandbits(isa.width(kind)) for _ in range(max(count // 8, count - len(edges(kind))))]
    return rng.sample(pool, count)


def special_rows(kinds):
    """Zeros, infinities and NaN in every combination, and operands that cancel."""
    if len(kinds) == 1 or any(kind not in isa.FORMATS for kind in kinds):
        return []
    numbers = [0.0, -0.0, 1, -1, float("inf"), float("nan" if len(kinds) == 2 else "-inf")]
    return list(itertools.product(*([isa.encode(x, kind) for x in numbers] for kind in kinds)))


def register_widths(name):
    """Of the sources. Counts of a few bits come in whole words."""
    sources = isa.model_of(name).sources
    return [32 if kind in ("u5", "u8") and "cvt" not in name else isa.width(kind) for kind in sources]
