"""Repairs for C, C++ and CUDA."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from kernvet.hunt.kernels.reach import reached_from
from kernvet.hunt.kernels.repairs.fault import OUT_OF_BOUNDS, Fault, Repair
from kernvet.hunt.kernels.repairs.source import Access, Source, names_in
from kernvet.hunt.kernels.statements import Statement
from kernvet.hunt.kernels.workspace import launches
from kernvet.spec.verdicts import Kind

_BARRIER = "__syncthreads();"
_LOOPS = ("for", "while", "do")
_COMPARISON = re.compile(r"(?<=\s)(<=?|>=?)(?=\s)")
_OTHER_EDGE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_OPERAND = r"(?<![\w.])[A-Za-z_][\w.]*"
_PRODUCT = re.compile(rf"(?:{_OPERAND}|\([^()]*\))(?=\s*(?:\*|<<)\s*[\w(])")
_NARROW = re.compile(r"(?:for\s*\(\s*)?(?:const\s+)?(unsigned int|unsigned|u?int32_t|int)\s+\w")
_TYPE_NAME = re.compile(
    r"\(?(const|float|double|half|__half|char|short|int|unsigned|long|void|auto|T|\w+_t|\w+[234])\b"
)
_NUMBER = r"(?:float|double|int|unsigned|long|short|half|__half|u?int\d+_t|size_t|T)"

Family = Callable[[Fault, Source, Sequence[Statement]], Iterator[Repair]]


def repairs(fault: Fault, file: str, text: str) -> Iterator[Repair]:
    source = Source(text)
    sites = [statement for line in fault.lines_in(file) for statement in source.at(line)]
    families = _FAMILIES.get(fault.finding.kind, ())
    for family in (_wider, *families) if fault.finding.kind in OUT_OF_BOUNDS and fault.looks_wrapped else families:
        yield from family(fault, source, sites)
    if fault.finding.kind in (*OUT_OF_BOUNDS, Kind.WRONG_VALUE, Kind.UNWRITTEN_OUTPUT, Kind.UNINITIALIZED_READ):
        parts = [part for launch in launches(fault.kernel) for part in reached_from(launch.entry, {file: text})]
        used = [
            each
            for each in source.functions
            if any(p.first_line <= source.line_of(each.start) <= p.last_line for p in parts)
        ]
        yield from _edges(source, sites, used)


def _barriers(fault: Fault, source: Source, sites: Sequence[Statement]) -> Iterator[Repair]:
    """Around each site and each statement that holds one. Where all threads surely pass comes first."""
    if "__global__" not in source.code and "__device__" not in source.code:
        return
    blocks = [set(site.ancestry()) for site in sites]
    holders = [each for site in sites for each in site.ancestry() if each.is_in_block]

    def doubt(statement: Statement) -> tuple[bool, bool]:
        is_conditional = any(each.keyword == "if" for each in itertools.islice(statement.ancestry(), 1, None))
        return not all(statement.parent in block for block in blocks), is_conditional

    for statement in sorted(dict.fromkeys(holders), key=doubt):
        for where, splice in (("after", source.after), ("before", source.before)):
            line = source.line_of(statement.end if where == "after" else statement.start)
            yield f"add a barrier {where} line {line}", source.edited(splice(statement, _BARRIER))


def _updates(fault: Fault, source: Source, sites: Sequence[Statement]) -> Iterator[Repair]:
    """One statement may race with itself: make it atomic, or part its read from its write."""
    for site in sites:
        target, operator, value = source.assignment(site) or ("", "", "")
        if not re.fullmatch(r"\*\w+|\w+(\[.*\])?", target):
            continue
        line = source.line_of(site.start)
        if operator == "+=":
            yield (
                f"add atomically in line {line}",
                source.edited((site.start, site.end, f"atomicAdd(&{target}, {value});")),
            )
        if site.is_in_block:
            fetch = source.before(site, f"const auto fetched = {value};", _BARRIER)
            parted = source.edited(fetch, (site.start, site.end, f"{target} {operator} fetched;"))
            yield f"put a barrier between the read and the write of line {line}", parted


def _hoisted(fault: Fault, source: Source, sites: Sequence[Statement]) -> Iterator[Repair]:
    """A barrier that some threads skip moves out of its condition."""
    for site in (each for each in sites if source.own(each).startswith("__syncthreads")):
        start = source.text.rfind("\n", 0, site.start)
        is_alone = not source.text[start : site.start].strip() and source.text.startswith("\n", site.end)
        removal = (start if is_alone else site.start, site.end, "" if site.is_in_block else ";")
        for outer in (each for each in site.ancestry() if each.keyword not in ("", "{") and each.is_in_block):
            for splice in (source.after, source.before):
                summary = f"move the barrier of line {source.line_of(site.start)} to where every thread passes"
                yield summary, source.edited(removal, splice(outer, _BARRIER))


def _guards(fault: Fault, source: Source, sites: Sequence[Statement]) -> Iterator[Repair]:
    accesses = [access for site in sites for access in source.accesses(site)]
    named = [access for access in accesses if access.array == fault.finding.buffer]
    choices = [[(access, each) for each in _conditions(fault, source, access)] for access in named or accesses]
    for access, condition in filter(None, itertools.chain(*itertools.zip_longest(*choices))):
        statement, line = access.statement, source.line_of(access.start)
        text = source.text[statement.start : statement.end]
        if fault.finding.kind == Kind.OUT_OF_BOUNDS_READ and source.code[access.start - 1] != "&":
            read = source.text[access.start : access.end]
            is_whole = re.search(r"=\s*$", source.code[: access.start]) and source.code.startswith(";", access.end)
            guarded = f"{condition} ? {read} : 0" if is_whole else f"({condition} ? {read} : 0)"
            as_zero = [(f"read line {line} only if {condition}", source.edited((access.start, access.end, guarded)))]
        else:
            as_zero = []
        # A declaration under an `if` would go out of scope.
        if not statement.keyword and not re.match(r"[\w:<>]+[\s*&]+[A-Za-z_]", text):
            guarded = f"if ({condition}) {text}" if statement.is_in_block else f"{{ if ({condition}) {text} }}"
            yield f"run line {line} only if {condition}", source.edited((statement.start, statement.end, guarded))
        yield from as_zero


def _conditions(fault: Fault, source: Source, access: Access) -> Iterator[str]:
    index = f"({access.index})" if re.search(r"[?&|^<>=,]", access.index) else access.index
    parameters = source.parameters(access.statement)
    if fault.is_negative:
        offset = re.fullmatch(r"(.+?)\s*-\s*(\w+)", index)
        yield f"{offset[1]} >= {offset[2]}" if offset else f"{index} >= 0"
        return
    dimensions = fault.dimensions(parameters)[:3]
    # In `row * n + col`, what is added to the product must stay below its factor.
    if strided := re.fullmatch(r"(\w+|\([^()]*\))\s*\*\s*(\w+)\s*\+\s*([^*]+)", index):
        rows, inner = [name for name in dimensions if name != strided[2]] or dimensions, f"{strided[3]} < {strided[2]}"
        yield from (f"{strided[1]} < {name} && {inner}" for name in rows)
        yield inner
    yield from (f"{index} < {extent}" for extent in fault.extents(parameters))
    if declared := re.search(
        rf"\w\s+{access.array}\s*\[([^\]]+)\]\s*[;,=]", source.code[source.function_of(access.statement).start :]
    ):
        yield f"{index} < {declared[1]}"
    variables = [name for name in names_in(access.index) if name not in parameters]
    yield from (f"{term} < {name}" for name in dimensions for term in dict.fromkeys([index, *variables]))


def _exclusive(fault: Fault, source: Source, sites: Sequence[Statement]) -> Iterator[Repair]:
    """A loop or a condition around the site may let one index too many through."""
    for statement in (each for site in sites for each in site.ancestry() if each.keyword):
        for match in re.compile(r"(?<!<)<=").finditer(source.code, statement.start, statement.head):
            yield f"use < for <= in line {source.line_of(match.start())}", source.edited((*match.span(), "<"))


def _early_returns(fault: Fault, source: Source, sites: Sequence[Statement]) -> Iterator[Repair]:
    """Threads beyond the end leave as soon as their index is known, if no barrier waits for them."""
    for site in sites[:1]:
        function, parameters = source.function_of(site), source.parameters(site)
        if fault.is_negative or re.search(r"__sync|_sync\b", source.code[function.start : function.end]):
            continue
        used = [name for access in source.accesses(site) for name in names_in(access.index)]
        for definition in (each for each in source.definitions(site, used) if each.parent is function):
            declared = (
                re.findall(r"\b(\w+)\s*=[^=,]*\bthreadIdx", source.own(definition)) if not definition.keyword else []
            )
            bounds = dict.fromkeys([*fault.extents(parameters), *fault.dimensions(parameters)[:2]])
            for name, bound in itertools.product(declared, bounds):
                line = f"if ({name} >= {bound}) return;"
                yield f"return if {name} >= {bound}", source.edited(source.after(definition, line))


def _wider(fault: Fault, source: Source, sites: Sequence[Statement]) -> Iterator[Repair]:
    """Forms the products behind an address in 64 bits: one statement's, and then all together."""
    for site in sites:
        used = [name for access in source.accesses(site) for name in (access.array, *names_in(access.index))]
        everything = []
        for statement in (site, *source.definitions(site, used or names_in(source.own(site)))):
            spans = [(each.start, each.end) for each in source.accesses(site)] if statement is site and used else []
            products = (
                m
                for span in spans or [(statement.start, statement.head)]
                for m in _PRODUCT.finditer(source.code, *span)
            )
            casts = [
                (match.start(), match.start(), "(long long)") for match in products if not _TYPE_NAME.match(match[0])
            ]
            narrow = _NARROW.match(source.code, statement.start) if statement is not site else None
            splices = [*casts, *([(*narrow.span(1), "long long")] if narrow else [])]
            everything += splices
            if casts:
                yield (
                    f"compute the offset of line {source.line_of(statement.start)} in 64 bits",
                    source.edited(*splices),
                )
        yield f"compute all offsets behind line {source.line_of(site.start)} in 64 bits", source.edited(*everything)


def _cleared(fault: Fault, source: Source, sites: Sequence[Statement]) -> Iterator[Repair]:
    """What is accumulated into starts from zero."""
    for site in sites:
        function, line = source.function_of(site), source.line_of(site.start)
        used = [*names_in(source.own(site))]
        used += [name for each in source.definitions(site, used) for name in names_in(source.own(each))]
        for statement in function.walk():
            bare = re.fullmatch(rf"{_NUMBER}\s+(\w+)((?:\[[^\]]*\])*)\s*;", source.own(statement))
            if bare and bare[1] in used:
                splice = (statement.end - 1, statement.end - 1, " = {}" if bare[2] else " = 0")
                yield f"start `{bare[1]}` at zero", source.edited(splice)
        target, operator, value = source.assignment(site) or ("", "", "")
        atomic = re.match(r"atomicAdd\(\s*&([^,]+),", source.own(site))
        if operator == "+=" and not any(each.keyword in _LOOPS for each in site.ancestry()):
            yield (
                f"store instead of adding in line {line}",
                source.edited((site.start, site.end, f"{target} = {value};")),
            )
        if operator == "+=" or atomic:
            lines = [f"{atomic[1]} = 0;", _BARRIER] if atomic else [f"{target} = 0;"]
            for holder in (each for each in site.ancestry() if each.is_in_block):
                yield f"clear `{lines[0][:-5]}` before adding to it", source.edited(source.before(holder, *lines))


def _edges(source: Source, sites: Sequence[Statement], functions: Sequence[Statement]) -> Iterator[Repair]:
    """Each comparison the other way at its edge, and each quotient rounded up. Those around the sites come first."""
    around = [each for site in sites for each in site.ancestry()]
    for statement in dict.fromkeys([*around, *(each for function in functions for each in function.walk())]):
        line = source.line_of(statement.start)
        matches = list(_COMPARISON.finditer(source.code, statement.start, statement.head))
        for match in matches:
            other = _OTHER_EDGE[match[0]]
            yield f"use {other} for {match[0]} in line {line}", source.edited((*match.span(), other))
        for match in re.compile(rf"({_OPERAND}) / ({_OPERAND}|\d+)\s*;").finditer(
            source.code, statement.start, statement.head
        ):
            rounded = f"({match[1]} + {match[2]} - 1)"
            yield f"round the quotient of line {line} up", source.edited((*match.span(1), rounded))


_FAMILIES: Mapping[str, Sequence[Family]] = {
    Kind.RACE: (_barriers, _updates),
    Kind.BARRIER_DIVERGENCE: (_hoisted,),
    Kind.OUT_OF_BOUNDS_READ: (_exclusive, _early_returns, _guards),
    Kind.OUT_OF_BOUNDS_WRITE: (_exclusive, _early_returns, _guards),
    Kind.UNINITIALIZED_READ: (_cleared, _barriers),
    Kind.UNDEFINED_VALUE: (_cleared,),
}
