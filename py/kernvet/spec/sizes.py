"""From a declaration's `sizes` and `let` to its cases."""

import graphlib
import itertools
import math
import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kernvet.spec import assume
from kernvet.spec.arguments import parse_arguments
from kernvet.spec.case import ONLY_CASE, Case, Sizes
from kernvet.spec.constants import as_size, constant_value
from kernvet.spec.evaluate import NAMED_NUMBERS, Scope, SizeValue, evaluate, integer, placed
from kernvet.spec.expressions import Name, parse
from kernvet.spec.kernel import Kernel, Language, SizeChoices
from kernvet.spec.parameters import parameters_at, with_fixed_scalars
from kernvet.spec.ranges import telling_values
from kernvet.spec.type_names import find_type, in_source
from kernvet.support.errors import InputError
from kernvet.support.text import shown

MAX_CASES = 10_000
_SAMPLES, _FEWEST_SAMPLES, _TRIES_PER_SAMPLE = 8, 4, 100

_WORD = re.compile(r"""(?<![\w.])(?<!::)[^\W\d]\w*(?!\w|::)|"[^"]*\"""")
_NOT_C = re.compile(r"\b(?:cdiv|next_pow2|min|max)\s*\(|\b(?:if|and|or|not)\b|//|\*\*\s*[\w(]")


def cases(kernel: Kernel, seed: int = 0) -> list[Case]:
    """Every combination of listed sizes, with ranges sampled. The same seed always gives the same cases."""
    if kernel.srcs:
        return [Case(name, ()) for name in members(kernel)]
    if kernel.args is None:
        return [Case(ONLY_CASE, ())]
    grids = kernel.sizes or ({},)
    configs = kernel.configs or ({},)
    wanted = len(configs) * sum(_combinations(grid) * _samples_wanted(grid) for grid in grids)
    if wanted > MAX_CASES:
        raise InputError(f"more than {MAX_CASES:,} cases", "sizes", 'List fewer values, or use a range like "1..4096".')
    # An assumption that no sample satisfies uses up every try.
    tries = min(_TRIES_PER_SAMPLE, MAX_CASES // wanted)
    made = (_cases_of(kernel, grid, config, seed, tries) for grid in grids for config in configs)
    found = {case.name: case for case in itertools.chain(*made)}
    if not found:
        raise InputError("no choice of sizes satisfies `assume`", "sizes", "Add sizes that do.")
    return list(found.values())


def members(kernel: Kernel) -> dict[str, Kernel]:
    """A kernel for each of `srcs`, by the name of its case: the file's stem, or where stems clash its path."""
    clash = len({file.stem for file in kernel.srcs}) < len(set(kernel.srcs))
    return {shown(file) if clash else file.stem: replace(kernel, src=file, srcs=()) for file in kernel.srcs}


def case_at(kernel: Kernel, sizes: Sizes) -> Case:
    """Names that `let` derives are worked out afresh. A size left out may have just one declared value."""
    chosen = {**_only_choices(kernel, sizes), **sizes}
    case = _case(kernel, chosen, config_at(kernel, chosen))
    broken = assume.broken_by_sizes(kernel, case)
    if broken is not None:
        raise InputError(f"these sizes break the assumption `{broken}`", case.name, "Use other sizes.")
    return case


def config_at(kernel: Kernel, sizes: Sizes) -> Mapping[str, str]:
    """The config whose values are among `sizes`. Failing that, the first that agrees with them, or else the first."""

    def agreement(config: Mapping[str, str]) -> int:
        values = derive(kernel, sizes, config)
        same = [values[name] == sizes[name] for name in config if name in sizes]
        return sum(same) if all(same) else -1

    return max(kernel.configs, key=agreement) if kernel.configs else {}


def derived_constants(kernel: Kernel) -> dict[str, str]:
    """Those that expressions may name. One like `N = "N"` only hands a size to the compiler."""
    constants = kernel.constants.items()
    return {name: text for name, text in constants if name not in kernel.let and name not in _WORD.findall(text)}


def derive(kernel: Kernel, sizes: Sizes, config: Mapping[str, str] | None = None) -> dict[str, SizeValue]:
    """`sizes`, with any expressions among them worked out, followed by the names of `let`, `constants` and a config."""
    constants = derived_constants(kernel) | dict(config or {})
    derived = {*constants, *kernel.let, *(name for each in kernel.configs for name in each)}
    chosen = {name: value for name, value in sizes.items() if name not in derived}
    scope: dict[str, SizeValue] = {}
    for name in _in_order_of_use("sizes", chosen):
        with placed("sizes", f"{name}: {chosen[name]}"):
            scope[name] = size_value(chosen[name], scope)
    scope = {name: scope[name] for name in chosen}
    case = _name(kernel, scope)
    for name in _in_order_of_use("let", {**constants, **kernel.let}):
        if name in kernel.let:
            with placed("let", f"{name}: {kernel.let[name]}", case):
                scope[name] = _plain(evaluate(parse(kernel.let[name]), scope))
        else:
            with placed("constants" if name in kernel.constants else "configs", f"{name}: {constants[name]}", case):
                scope[name] = as_size(constant_value(constants[name], scope))
    return scope


def size_value(value: SizeValue, earlier: Scope) -> SizeValue:
    """Text is a type's name, an expression over other sizes, or any other word, such as a template argument."""
    if not isinstance(value, str):
        return _plain(value)
    if value not in earlier and (find_type(value) is not None or "::" in value):
        return value
    tree = parse(value)
    if isinstance(tree, Name) and tree.name not in earlier and tree.name not in NAMED_NUMBERS:
        return tree.name
    return _plain(evaluate(tree, earlier))


def substitute(text: str, sizes: Sizes, cuda: bool = True) -> str:
    """Fills sizes into `entry<ARGUMENTS>`, `NAME=VALUE` or a value alone. Types are spelt as CUDA, or else C, does."""
    if template := re.fullmatch(r"(\s*[\w:]+\s*<)(.*)(>\s*)", text, re.DOTALL):
        return template[1] + ",".join(_filled(part, sizes, cuda) for part in split_list(template[2])) + template[3]
    if definition := re.fullmatch(r"(\s*\w+(?:\([^)]*\))?\s*=)(?!=)(.*)", text, re.DOTALL):
        return definition[1] + _filled(definition[2], sizes, cuda)
    return _filled(text, sizes, cuda)


def _filled(text: str, sizes: Sizes, cuda: bool) -> str:
    def spelt(value: SizeValue) -> str:
        if isinstance(value, str):
            return in_source(value, cuda)
        return f"({value})" if value < 0 else str(value)

    if _NOT_C.search(text):
        try:
            return spelt(_plain(evaluate(parse(text), sizes)))
        except InputError:
            pass  # Not an expression of ours, so the compiler judges it.
    return _WORD.sub(lambda word: spelt(sizes[word[0]]) if word[0] in sizes else word[0], text)


def split_list(arguments: str) -> list[str]:
    """At the commas outside parentheses."""
    parts, depth = list[list[str]](), 0
    for piece in arguments.split(","):
        if depth <= 0:
            parts.append([])
            depth = 0
        parts[-1].append(piece)
        depth += piece.count("(") - piece.count(")")
    return [",".join(part) for part in parts]


def _plain(value: SizeValue) -> SizeValue:
    return int(value) if isinstance(value, bool) else value


def _name(kernel: Kernel, sizes: Sizes) -> str:
    unnamed = {*kernel.let, *derived_constants(kernel)}
    return " ".join(f"{name}={value}" for name, value in sizes.items() if name not in unnamed)


def _in_order_of_use(attribute: str, definitions: Mapping[str, SizeValue]) -> list[str]:
    """Formatters sort a BUILD file's dicts, so a name may be used above its definition."""
    uses = {
        name: [word for word in _WORD.findall(value) if word in definitions] if isinstance(value, str) else []
        for name, value in definitions.items()
    }
    try:
        return list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"circular definition: {' needs '.join(reversed(error.args[1]))}", attribute) from None


def _only_choices(kernel: Kernel, given: Sizes) -> dict[str, SizeValue]:
    names = dict.fromkeys(name for grid in kernel.sizes for name in grid)
    choices = {name: {value for grid in kernel.sizes for value in grid.get(name, ())[:2]} for name in names}
    return {
        name: given[name] if name in given else values.pop()
        for name, values in choices.items()
        if name in given or len(values) == 1
    }


def _combinations(grid: Mapping[str, SizeChoices]) -> int:
    return math.prod(len(choices) for choices in grid.values() if not isinstance(choices, range))


def _samples_wanted(grid: Mapping[str, SizeChoices]) -> int:
    """For each combination of the listed sizes."""
    points = math.prod(len(choices) for choices in grid.values() if isinstance(choices, range))
    return min(points, max(_FEWEST_SAMPLES, _SAMPLES // _combinations(grid)))


def _cases_of(
    kernel: Kernel, grid: Mapping[str, SizeChoices], config: Mapping[str, str], seed: int, tries: int
) -> Iterator[Case]:
    listed = {name: choices for name, choices in grid.items() if not isinstance(choices, range)}
    ranges = {name: choices for name, choices in grid.items() if isinstance(choices, range)}
    wanted = _samples_wanted(grid)
    for values in itertools.product(*listed.values()):
        fixed = dict(zip(listed, values, strict=True))
        found: dict[str, Case] = {}
        samples = _samples(ranges, f"{seed} {fixed}")
        for sample in itertools.islice(samples, wanted * tries if ranges else 1):
            case = _case(kernel, {name: {**fixed, **sample}[name] for name in grid}, config)
            if assume.broken_by_sizes(kernel, case) is None:
                found[case.name] = case
            if len(found) == wanted:
                break
        yield from sorted(found.values(), key=lambda case: math.prod(abs(int(case.sizes[name])) for name in ranges))


def _samples(ranges: Mapping[str, range], seed: str) -> Iterator[dict[str, int]]:
    """All the small ends first. Each large end comes in a sample of its own, since together they may be huge."""
    streams = {}
    for position, (name, values) in enumerate(ranges.items()):
        stream = telling_values(values, random.Random(f"{seed} {name}"))
        small, large, *others = itertools.islice(stream, _SAMPLES)
        others.insert(position, large)
        streams[name] = itertools.chain([small], others, stream)
    while True:
        yield {name: next(stream) for name, stream in streams.items()}


def _case(kernel: Kernel, chosen: Sizes, config: Mapping[str, str]) -> Case:
    sizes = derive(kernel, chosen, config)
    name = _name(kernel, sizes)
    arguments = parse_arguments(kernel.args or ())
    scope = with_fixed_scalars(arguments, sizes, name)
    with placed("shared_bytes", kernel.shared_bytes, name):
        shared_bytes = integer(parse(kernel.shared_bytes), scope, "the number of bytes", least=0)
    return Case(
        name or ONLY_CASE,
        parameters_at(arguments, scope, name),
        sizes,
        # A Triton grid may name what @triton.heuristics works out, so it waits for the compiler.
        dimensions("grid", () if kernel.language is Language.TRITON else kernel.grid, scope, name),
        dimensions("block", kernel.block, scope, name),
        shared_bytes,
        dimensions("cluster", kernel.cluster, scope, name) if kernel.cluster else None,
    )


def dimensions(attribute: str, texts: tuple[str, ...], scope: Scope, case: str) -> tuple[int, int, int]:
    lengths = [1, 1, 1]
    for axis, text in enumerate(texts):
        with placed(attribute, text, case):
            lengths[axis] = integer(parse(text), scope, "a dimension of a launch", least=1)
    return lengths[0], lengths[1], lengths[2]
