"""Clang's checks for undefined behaviour, which real runs and proofs share."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kernvet.spec.kernel import Kernel

# Each check that fails calls `__ubsan_handle_NAME_minimal`, and then carries on.
MEANINGS = {
    "add_overflow": "a signed addition overflows",
    "sub_overflow": "a signed subtraction overflows",
    "mul_overflow": "a signed multiplication overflows",
    "negate_overflow": "a signed negation overflows",
    "divrem_overflow": "an integer division is by zero, or overflows",
    "shift_out_of_bounds": "a shift's count is out of range, or a signed left shift is of a negative or overflows",
    "float_cast_overflow": "a float does not fit the integer type that it is converted to",
    "out_of_bounds": "an index is outside its array",
    "pointer_overflow": "pointer arithmetic wraps around, or starts from null",
    "type_mismatch": "a pointer is not aligned for its type",
    "alignment_assumption": "a pointer is less aligned than the code assumes",
    "load_invalid_value": "a bool or an enum holds a value that its type does not have",
    "invalid_builtin": "a builtin's argument is out of range, such as 0 for clz or ctz, or an assumption is false",
    "vla_bound_not_positive": "an array's length is not positive",
    "nonnull_return": "a function that promises not to returns null",
    "builtin_unreachable": "code that is marked unreachable is reached",
    "missing_return": "a function ends without returning a value",
    "memcpy_overlap": "the source and the destination of memcpy overlap",
}
ABOUT_ALIGNMENT = ("type_mismatch", "alignment_assumption")
# The interpreter knows every address, and judges those itself.
NOT_FOR_PROOFS = "-fno-sanitize=alignment,pointer-overflow"
SWITCHED_OFF = "-fno-sanitize=undefined"

# Red zones and guard pages see the first two better. A null pointer with a length of 0 is allowed from C2y on.
_LEFT_OUT = "-fno-sanitize=null,object-size,nonnull-attribute,vptr,function"
_FUNCTION = re.compile(r"^define .*\n(?:.*\n)*?\}$", re.MULTILINE)
_MEMCPY = re.compile(
    r"^  (?:%\S+ = )?call [^@\n]*@(?:llvm\.memcpy\.p0\.p0\.i64|memcpy)\((.*, i64 [^,)]+)(?:, i1 \w+)?\).*?"
    r"(, !dbg !\d+)?(?:, !\w[\w.]* !\d+)*$",
    re.MULTILINE,
)
# A copy onto itself is allowed, since assigning a struct makes one.
_OVERLAP_CHECK = """
define internal void @kernvet.memcpy(ptr %to, ptr %from, i64 %size) alwaysinline {
  %first = ptrtoint ptr %to to i64
  %second = ptrtoint ptr %from to i64
  %gap = sub i64 %first, %second
  %distance = call i64 @llvm.abs.i64(i64 %gap, i1 false)
  %near = icmp ult i64 %distance, %size
  %moves = icmp ne i64 %gap, 0
  %overlaps = and i1 %near, %moves
  br i1 %overlaps, label %fails, label %done
fails:
  call void @__ubsan_handle_memcpy_overlap_minimal() nomerge
  br label %done
done:
  ret void
}
declare void @__ubsan_handle_memcpy_overlap_minimal()
"""


def flags(options: Sequence[str]) -> tuple[str, ...]:
    """Clang leaves out what the user's `options` define, such as overflow under -fwrapv. They may name more."""
    waived = (option for option in options if option.startswith("-fno-sanitize="))
    ours = ("-fsanitize=undefined", _LEFT_OUT, "-fsanitize-recover=undefined", "-fno-sanitize-trap=undefined")
    return (*ours, *waived, "-fno-sanitize-merge", "-Xclang", "-fsanitize-minimal-runtime")


def check_of(handler: str) -> str:
    return handler.removeprefix("__ubsan_handle_").removesuffix("_minimal")


def with_overlap_checks(ir: str) -> str:
    """Before any pass, since a short memcpy soon becomes a load and a store, which hides the fault."""

    def in_function(function: re.Match[str]) -> str:
        variables = set(re.findall(r"^  (%[\w.]+) = alloca ", function[0], re.MULTILINE))

        def checked(copy: re.Match[str]) -> str:
            # Taking the address of a variable that is copied whole would keep it out of registers.
            if re.search(r" \d+$", copy[1]) and variables.intersection(re.findall(r"%[\w.]+", copy[1])):
                return copy[0]
            return f"  call void @kernvet.memcpy({copy[1]}){copy[2] or ''}\n{copy[0]}"

        return _MEMCPY.sub(checked, function[0])

    changed = _FUNCTION.sub(in_function, ir)
    return ir if changed == ir else changed + _OVERLAP_CHECK


def switched_off(reference: Kernel) -> Kernel:
    """A reference is never run natively, so no run could confirm its undefined behaviour."""
    return replace(reference, copts=(*reference.copts, SWITCHED_OFF))
