"""The PTX ISA's scalar instructions, one operand at a time in Python's integers and fractions.

It shares no code with the executor. A float is a Fraction, or a Python float if it is zero or not finite.
"""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

# Bits of exponent and of mantissa.
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52), "e4m3": (4, 3), "e5m2": (5, 2)}
TYPE = re.compile(r"pred|tf32|([bsuf](8|16|32|64)|bf16|e4m3|e5m2)(x2)?")
TO_WHOLE = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
TO_WHOLE["rna"] = lambda x: math.trunc(x + Fraction(1 if x > 0 else -1, 2))
RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


@cache
def width(kind):
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    return 1 if kind == "pred" else 1 + sum(FORMATS[kind]) if kind in FORMATS else int(kind.lstrip("bsutf"))


def is_negative(x):
    return x < 0 or (x == 0 and math.copysign(1, x) < 0)


@cache
def decode(bits, kind, flush=False):
    bits %= 2 ** width(kind)
    is_signed = bits >> width(kind) - 1
    if kind not in FORMATS:
        return bits - (is_signed << width(kind) if kind[0] == "s" else 0)
    e, m = FORMATS[kind]
    exponent, mantissa, sign = bits >> m & 2**e - 1, bits % 2**m, -1 if is_signed else 1
    if exponent == 2**e - 1 and (kind != "e4m3" or mantissa == 7):
        return math.nan if mantissa else sign * math.inf
    if exponent == 0 and (flush or not mantissa):
        return sign * 0.0
    return sign * (mantissa + (exponent > 0) * 2**m) * Fraction(2) ** (max(exponent, 1) - 2 ** (e - 1) + 1 - m)


def encode(x, kind, flags=(), flush=False):
    if kind == "tf32":
        e, m = 8, 10
    elif kind in FORMATS:
        e, m = FORMATS[kind]
    else:
        return int(x) % 2 ** width(kind)
    rounding = next((flag for flag in flags if flag in TO_WHOLE), "rn")
    if "sat" in flags:
        x = 0.0 if x != x or x <= 0 else min(x, 1)
    if "relu" in flags and x <= 0:
        x = 0.0
    infinity = 2 ** (e + m) - (1 if kind == "e4m3" else 2**m)
    if x != x:
        bits = 2 ** (e + m) - 1
    elif x == 0 or abs(x) == math.inf:
        bits = infinity if x else 0
    else:
        x, least = Fraction(x), 2 - 2 ** (e - 1)
        exponent = abs(x.numerator).bit_length() - x.denominator.bit_length()
        exponent = max(exponent - (abs(x) < Fraction(2) ** exponent), least)
        bits = abs(TO_WHOLE[rounding](x / Fraction(2) ** (exponent - m))) + (exponent - least << m)
        bits = min(bits, infinity - (rounding in ("rz", "rm" if x > 0 else "rp")))
    if x == x:
        bits = min(bits, infinity - ("satfinite" in flags)) * (not flush or bits >= 2**m) | is_negative(x) << e + m
    return bits << 13 if kind == "tf32" else bits


def rough(x):
    """Enough of a number to combine it with a zero, an infinity or a NaN."""
    return x if isinstance(x, float) else -1.0 if x < 0 else 1.0


def multiply(a, b):
    return rough(a) * rough(b) if float in (type(a), type(b)) else a * b


def reciprocal(a):
    return math.copysign(math.inf, a) if a == 0 else 1 / a


def add(a, b, flags):
    if a != a or b != b or math.inf in (abs(a), abs(b)):
        return rough(a) + rough(b)
    is_minus_zero = is_negative(a) if is_negative(a) == is_negative(b) else "rm" in flags
    return Fraction(a) + Fraction(b) or (-0.0 if is_minus_zero else 0.0)


def root(a):
    if isinstance(a, float) or a < 0:
        return math.nan if a < 0 else a
    scaled = int(a * 4**700)
    whole = math.isqrt(scaled)
    return Fraction(2 * whole + (whole * whole != scaled), 2**701)


def extremum(pick, flags, *operands):
    numbers = [abs(x) if "abs" in flags else x for x in operands if x == x]
    if not numbers or ("NaN" in flags and len(numbers) < len(operands)):
        return math.nan
    return pick(numbers, key=lambda x: (x, not is_negative(x)))


def compare(flags, a, b):
    relation = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(flags[0], flags[0])
    if a != a or b != b:
        return relation == "nan" or relation.endswith("u")
    return relation == "num" or (relation != "nan" and RELATIONS[relation[:2]](a, b))


def clamp(x, kind):
    least = -(2 ** (width(kind) - 1)) if kind[0] == "s" else 0
    return max(least, min(x, least + 2 ** width(kind) - 1))


def convert(x, flags, result, source):
    if whole := next((TO_WHOLE[flag[:2]] for flag in flags if flag in ("rni", "rzi", "rmi", "rpi")), None):
        x = x if isinstance(x, float) else Fraction(whole(x)) or 0.0 * rough(x)
    if result in FORMATS or result == "tf32":
        return x
    if x != x:
        return 2 ** (width(result) - 1) if 64 in (width(source), width(result)) else 0
    return clamp(x, result) if whole or "sat" in flags else x


def float_functions(flags, kind):
    smallest = Fraction(2) ** (2 - 2 ** (FORMATS[kind][0] - 1))
    classes = {
        "finite": lambda a: abs(a) < math.inf,
        "infinite": lambda a: abs(a) == math.inf,
        "number": lambda a: a == a,
        "notanumber": lambda a: a != a,
        "normal": lambda a: a == 0 or smallest <= abs(a) < math.inf,
        "subnormal": lambda a: 0 < abs(a) < smallest,
    }
    return {
        "add": lambda a, b: add(a, b, flags),
        "sub": lambda a, b: add(a, -b, flags),
        "mul": multiply,
        "div": lambda a, b: multiply(a, reciprocal(b)),
        "fma": lambda a, b, c: add(multiply(a, b), c, flags),
        "rcp": reciprocal,
        "sqrt": root,
        "neg": lambda a: -a,
        "abs": lambda a: abs(a),
        "min": lambda a, b: extremum(min, flags, a, b),
        "max": lambda a, b: extremum(max, flags, a, b),
        "testp": lambda a: classes[flags[0]](a),
    }


def integer_functions(flags, kind):
    n = width(kind)

    def bit(a, position):
        return a >> position & 1

    def product(a, b):
        return a * b >> (n if "hi" in flags else 0)

    def product24(a, b):
        a, b = (x % 2**24 - (bit(x, 23) << 24 if kind == "s32" else 0) for x in (a, b))
        return a * b >> (16 if "hi" in flags else 0)

    def limited(x):
        return clamp(x, kind) if "sat" in flags else max(x, 0) if "relu" in flags else x

    def extract(a, start, length):
        sign = bit(a, min(start + length - 1, n - 1)) if kind[0] == "s" and length else 0
        return sum((bit(a, start + i) if i < length and start + i < n else sign) << i for i in range(n))

    def find(a):
        top = (~a if a < 0 else a).bit_length() - 1
        return n - 1 - top if "shiftamt" in flags and top >= 0 else top

    def nth(mask, base, offset):
        order = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
        return [*[i for i in order if bit(mask, i)][max(abs(offset) - 1, 0) :], -1][0]

    def amount(count):
        return count % 32 if "wrap" in flags else min(count, 32)

    def permute(a, b, selector):
        chosen = [((b << 32 | a) >> 8 * (selector >> 4 * i & 7) & 255, bit(selector, 4 * i + 3)) for i in range(4)]
        return sum((255 * bit(byte, 7) if signs else byte) << 8 * i for i, (byte, signs) in enumerate(chosen))

    return {
        "add": lambda a, b: limited(a + b),
        "sub": lambda a, b: limited(a - b),
        "mul": product,
        "mad": lambda a, b, c: limited(product(a, b) + c),
        "mul24": product24,
        "mad24": lambda a, b, c: limited(product24(a, b) + c),
        "div": lambda a, b: math.trunc(Fraction(a, b)) if b else -1,
        "rem": lambda a, b: a - b * math.trunc(Fraction(a, b)) if b else -1,
        "sad": lambda a, b, c: abs(a - b) + c,
        "neg": lambda a: -a,
        "abs": lambda a: abs(a),
        "min": lambda a, b: limited(min(a, b)),
        "max": lambda a, b: limited(max(a, b)),
        "and": lambda a, b: a & b,
        "or": lambda a, b: a | b,
        "xor": lambda a, b: a ^ b,
        "not": lambda a: ~a,
        "cnot": lambda a: a == 0,
        "shl": lambda a, b: a << min(b, n),
        "shr": lambda a, b: a >> min(b, n),
        "shf": lambda a, b, c: (b << 32 | a) >> (32 - amount(c) if "l" in flags else amount(c)),
        "popc": lambda a: a.bit_count(),
        "clz": lambda a: n - a.bit_length(),
        "brev": lambda a: int(f"{a:0{n}b}"[::-1], 2),
        "bfind": find,
        "bfe": extract,
        "bfi": lambda a, b, c, d: sum((bit(a, i - c) if c <= i < c + d else bit(b, i)) << i for i in range(n)),
        "bmsk": lambda a, b: 2 ** amount(b) - 1 << amount(a),
        "szext": lambda a, b: extract(a, 0, amount(b)),
        "fns": nth,
        "prmt": permute,
    }


# Operands that are not of the instruction's type, by position. `u8` and `u5` are counts in 32-bit registers.
OTHER_SOURCES = {
    **{name: {1: "u32"} for name in ("shl", "shr", "szext")},
    "bfe": {1: "u8", 2: "u8"},
    "bfi": {2: "u8", 3: "u8"},
    "fns": {1: "u5", 2: "s32"},
}
OTHER_RESULTS = {"popc": "u32", "clz": "u32", "bfind": "u32", "setp": "pred", "testp": "pred"}


@dataclass
class Model:
    function: Callable
    flags: list[str]
    result: str
    sources: list[str]
    only_flushes_f32: bool = False

    def __call__(self, *operands):
        if not self.result.endswith("x2"):
            return self.one(operands)
        half = width(self.sources[0]) // 2
        if self.sources[0].endswith("x2"):
            low, high = self.one(operands), self.one([bits >> half for bits in operands])
        else:
            low, high = self.one(operands[1:]), self.one(operands[:1])
        return high << width(self.result) // 2 | low

    def one(self, operands):
        result, *sources = (kind.removesuffix("x2") for kind in (self.result, *self.sources))
        if "rna" in self.flags and "satfinite" not in self.flags and operands[0] & 0x7FFFFFFF > 0x7F800000:
            # As recorded: the payload of a NaN is cut short too.
            return operands[0] & 0xFFFFE000
        values = (decode(bits, kind, self.flushes(kind)) for bits, kind in zip(operands, sources, strict=False))
        return encode(self.function(*values), result, self.flags, self.flushes(result))

    def flushes(self, kind):
        return "ftz" in self.flags and (kind == "f32" or not self.only_flushes_f32)

    def differences(self, first, second):
        """The positions at which two lists of results differ. Any NaN matches any other."""
        kind = self.result.removesuffix("x2").replace("tf32", "f32")

        def parts(bits):
            halves = divmod(bits, 2 ** width(kind))
            return ["NaN" if (x := decode(half, kind)) != x else half for half in halves]

        return [i for i, (a, b) in enumerate(zip(first, second, strict=True)) if a != b and parts(a) != parts(b)]


def model_of(name):
    """None for an instruction that is not written out here."""
    opcode, *words = name.split(".")
    kinds, flags = [w for w in words if TYPE.fullmatch(w)], [w for w in words if not TYPE.fullmatch(w)]
    if not kinds or {"approx", "full", "cc"} & set(flags):
        return None
    result, kind = OTHER_RESULTS.get(opcode, kinds[0]), kinds[-1]
    element = kind.removesuffix("x2")
    if opcode == "cvt":
        count = 2 if result.endswith("x2") and not kind.endswith("x2") else 1
        return Model(
            lambda x: convert(x, flags, result.removesuffix("x2"), element), flags, result, [kind] * count, True
        )
    if opcode in ("set", "setp"):
        true = 1 if result.removesuffix("x2") in FORMATS else -1
        return Model(lambda a, b: true * compare(flags, a, b), flags, result, [kind] * 2)
    function = (float_functions if element in FORMATS else integer_functions)(flags, element).get(opcode)
    if function is None:
        return None
    sources = [OTHER_SOURCES.get(opcode, {}).get(i, kind) for i in range(function.__code__.co_argcount)]
    if "wide" in flags:
        result = f"{kind[0]}{2 * width(kind)}"
        sources[2:] = [result] * len(sources[2:])
    elif len(kinds) == 2:
        sources[-1] = result
    return Model(function, flags, result, sources)
