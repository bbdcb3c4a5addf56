"""Applies `c_rules` to the functions of its own file that a C or CUDA kernel reaches."""

import re
from collections import defaultdict
from collections.abc import Iterator

from support.rewrites import c_rules
from support.rewrites.mutant import Edit, Mutant, edited


def _brackets(depth: int) -> str:
    return r"[(\[](?:[^()\[\];]" + (f"|{_brackets(depth - 1)}" if depth else "") + r")*+[)\]]"


_BRACKETS = _brackets(5)
_OPERAND = rf"(?:\((?:float|double)\)\s*)?(?:[A-Za-z_]\w*+|(?=\(){_BRACKETS})(?:{_BRACKETS}|\.\w++)*"
_ARGUMENT = rf"(?:[^()\[\]{{}},;]|{_BRACKETS})+?"
_PLACEHOLDERS = {
    **dict.fromkeys("ABCD", _OPERAND),
    **dict.fromkeys("XYZ", _ARGUMENT),
    "EPS": r"\w*eps\w*|1e-\d+f?",
    "K": r"\d\.\d{4,}f?",
    "ZERO": r"0(?:\.0*f?)?",
    "ONE": r"1(?:\.0*f?)?",
}
_DEFINITION = re.compile(rf"\b(?!(?:if|for|while|switch|constexpr)\b)(\w+)\s*(?=\(){_BRACKETS}\s*\{{")
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/|\"(?:\\.|[^\"\\\n])*\"")
# For each rounding: how CUDA spells it, the header for that, and how C does.
_ROUNDINGS = {
    "F16": ("__half2float(__float2half(", "cuda_fp16.h", "((float)(_Float16)("),
    "BF16": ("__bfloat162float(__float2bfloat16(", "cuda_bf16.h", "((float)(__bf16)("),
    "TF32": ("(nvcuda::wmma::__float_to_tf32(", "mma.h", None),
}


def mutants(text: str, entry: str, is_cuda: bool, output_type: str | None) -> Iterator[Mutant]:
    """`output_type` is "float16" or "bfloat16" where some output has that type."""
    code = _COMMENT.sub(lambda match: re.sub(r".", " ", match[0]), text)
    functions = _reached(code, re.sub(r".*::", "", entry.partition("<")[0]))
    for row in (*c_rules.RULES, *c_rules.EVERYWHERE):
        rule, pattern, template = row
        if spelt := _spelt(template, is_cuda, output_type):
            template, prelude = spelt
            edits = [edit for span in functions for edit in _edits(code, span, pattern, template)]
            for chosen in [edits] if edits and row in c_rules.EVERYWHERE else [[edit] for edit in edits]:
                yield Mutant(rule, prelude + edited(text, chosen))


def _reached(code: str, entry: str) -> list[tuple[int, int, int]]:
    """Where each function's definition starts, where its body does, and where both end."""
    functions = defaultdict(list)
    for match in _DEFINITION.finditer(code):
        depth, end = 1, match.end()
        while depth and end < len(code):
            depth += {"{": 1, "}": -1}.get(code[end], 0)
            end += 1
        if "<<<" not in code[match.end() : end]:  # A launcher may have its kernel's name.
            functions[match[1]].append((match.start(), match.end() - 1, end))
    found = list(functions[entry])
    for _, body, end in found:  # Grows as calls are found.
        names = dict.fromkeys(re.findall(r"\w+", code[body:end]))
        found += [span for name in names for span in functions[name] if span not in found]
    return found


def _spelt(template: str, is_cuda: bool, output_type: str | None) -> tuple[str, str] | None:
    """The template in the file's language, and what to put before the file. None if the language lacks its type."""
    if "OUT(" in template:
        if output_type is None:
            return None
        template = template.replace("OUT(", "F16(" if output_type == "float16" else "BF16(")
    match = re.search(rf"\b(F16|BF16|TF32)({_BRACKETS})", template)
    if match is None:
        return template, ""
    in_cuda, header, in_c = _ROUNDINGS[match[1]]
    if not is_cuda and in_c is None:
        return None
    rounded = f"{in_cuda if is_cuda else in_c}{match[2][1:]})"
    return edited(template, [(*match.span(), rounded)]), f"#include <{header}>\n" * is_cuda


def _edits(code: str, span: tuple[int, int, int], pattern: str, template: str) -> Iterator[Edit]:
    start, body, end = span
    floats = re.findall(r"\b(?:float|double)\s+(\w+)|,\s*(\w+)\s*=\s*0\b", code[start:end])
    names = "|".join(first or second for first, second in floats) or "(?!)"
    counts = "|".join(re.findall(r"\bint(?:32_t)?\s+(\w+)", code[start:body])) or "(?!)"
    placeholders = {**_PLACEHOLDERS, "F": rf"(?:{names})(?:{_BRACKETS})*", "N": counts}
    for match in _compiled(pattern, placeholders).finditer(code, body, end):
        found = {name: text.strip() for name, text in match.groupdict().items()}
        statement = code[max(code.rfind(mark, 0, match.start()) for mark in ";{}") : match.end()]
        is_index = re.search(r"\b(int|size_t)\b", statement) and not pattern.startswith(";")
        is_start = "(" in template and re.fullmatch(r"-?[\d.ef]+|-?[A-Z_]+", found.get("X", ""))
        if not is_index and not is_start:
            if "K" in found:
                found["SHORT_K"] = f"{float(found['K'].rstrip('f')):.2e}f"
            yield *match.span(), re.sub(r"\$(\w+)", lambda name, found=found: found[name[1]], template)


def _compiled(pattern: str, placeholders: dict[str, str]) -> re.Pattern[str]:
    parts, seen = [], set()
    for token in re.findall(r"\$?\w+|[+*]=|\S", pattern.removeprefix(";")):
        name = token.removeprefix("$")
        if name in seen:
            parts.append(f"(?P={name})")
        elif token.startswith("$"):
            parts.append(f"(?P<{name}>{placeholders[name]})")
            seen.add(name)
        else:
            parts.append(re.escape(token))
    before = r"(?:(?<=[;{})] )|(?<=\s\s))" if pattern.startswith(";") else r"(?<![\w.])" * (pattern[0] not in "(+*/:=")
    after = r"(?![\w.(\[])" * pattern[-1].isalnum()
    return re.compile(before + r"\s*".join(parts) + after)
