"""Links the PTX of translation units that were compiled apart, with `-rdc`, as nvlink would their machine code."""

import re
from collections.abc import Sequence

from kernvet.virtual_gpu.cuda.splitting import declarations, without_debug_sections

_NAME = r"[A-Za-z_$%][\w$]*"
_LINKAGE = r"^(?:\.(?P<linkage>visible|extern|weak|common)\s+)?"
_VARIABLE = re.compile(
    rf"{_LINKAGE}\.(?:global|const|shared)\s(?:\s*(?:\.attribute\(.*?\)|\.\w+|\d+))*\s*(?P<name>{_NAME})[^;]*;", re.M
)
_FUNCTION = re.compile(
    rf"{_LINKAGE}\.(?:func|entry)\s*(?:\.attribute\(.*?\)\s*)?(?:\([^)]*\)\s*)?(?P<name>{_NAME})", re.M
)
_FILE_NUMBER = re.compile(r"(^[ \t]*\.(?:file|loc)\s+|\binlined_at\s+)(\d+)", re.M)
_HEADER = re.compile(r"^\.(?:version|target|address_size)\b.*", re.M)
_FILES_IN_A_UNIT = 100_000


def linked(texts: Sequence[str]) -> list[str]:
    """One module if any unit uses what another defines. Otherwise they stay apart, and only those in use are parsed."""
    found = [each for text in texts if len(texts) > 1 for each in _declarations(text)]
    defined = _defined(found)
    is_needed = any(each["linkage"] == "extern" and each["name"] in defined for each in found)
    return [merged(texts)] if is_needed else list(texts)


def merged(texts: Sequence[str]) -> str:
    found = list(map(_declarations, texts))
    defined = _defined([each for unit in found for each in unit])
    taken, functions, variables, bodies = set(defined), set[str](), dict[str, str](), []
    for number, (text, unit) in enumerate(zip(texts, found, strict=True)):
        private = {each["name"] for each in unit if not each["linkage"]}
        text = _renumbered(_renamed(without_debug_sections(text), private & taken, number), number)
        taken |= private
        # Variables come first, since one must be declared before its use, and only once.
        for each in _VARIABLE.finditer(text):
            if each["linkage"] != "extern" or each["name"] not in defined:
                variables.setdefault(each["name"], each[0])
        for part in declarations(_HEADER.sub("", _VARIABLE.sub("", text))):
            function = _FUNCTION.match(part)
            if function and "{" in part:
                # Each unit has its own copy of an inline function.
                bodies += [part] * (function["name"] not in functions)
                functions.add(function["name"])
            elif function and function["name"] in defined:
                if function["name"] not in functions:
                    bodies.append(part.replace(".extern", f".{defined[function['name']]}", 1))
            else:
                bodies.append(part)
    return "\n".join([*_HEADER.findall(texts[0]), *variables.values(), *bodies])


def _declarations(text: str) -> list[re.Match[str]]:
    return [*_VARIABLE.finditer(text), *_FUNCTION.finditer(text)]


def _defined(found: Sequence[re.Match[str]]) -> dict[str, str]:
    """For other units to use, with their linkage."""
    return {each["name"]: each["linkage"] for each in found if each["linkage"] in ("visible", "weak", "common")}


def _renamed(text: str, names: set[str], unit: int) -> str:
    return re.sub(_NAME, lambda word: f"{word[0]}${unit}" if word[0] in names else word[0], text) if names else text


def _renumbered(text: str, unit: int) -> str:
    return _FILE_NUMBER.sub(lambda match: f"{match[1]}{int(match[2]) + unit * _FILES_IN_A_UNIT}", text)
