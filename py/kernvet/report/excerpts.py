"""The source lines of a finding, among their neighbours."""

from collections.abc import Iterator, Sequence

from kernvet.report import findings
from kernvet.report.markup import Content, Markup, tag
from kernvet.spec.proto.finding_pb2 import Site
from kernvet.support.errors import InputError
from kernvet.support.text import read_source

_CONTEXT_LINES = 2
_LONGEST_LINE, _LONGEST_ROLE = 400, 20


def excerpts(sites: Sequence[Site]) -> Iterator[Markup]:
    """One for each file, so that the two sides of a race are seen with what lies between them."""
    by_file: dict[object, list[Site]] = {}
    for number, site in enumerate(sites):
        by_file.setdefault(site.file if site.file and site.line else number, []).append(site)
    for file, together in by_file.items():
        captions = (
            tag("div", tag("b", site.role), f" {findings.place(site)} ", findings.lane(site)) for site in together
        )
        lines = list(_lines(together, _source(file) if isinstance(file, str) else []))
        yield tag("figure", tag("figcaption", captions), tag("pre", lines) if lines else "")


def _source(file: str) -> list[str]:
    try:
        return read_source(file).removesuffix("\n").split("\n")
    except (InputError, ValueError):
        return []


def _lines(sites: list[Site], source: list[str]) -> Iterator[Content]:
    """Neighbours are shown if the file is at hand and has not changed."""
    shown, roles = dict[int, str](), dict[int, dict[str, None]]()
    for site in (site for site in sites if site.text):
        roles.setdefault(site.line, {})[site.role] = None
        if 0 < site.line <= len(source) and source[site.line - 1].strip() == site.text:
            near = range(max(1, site.line - _CONTEXT_LINES), min(len(source), site.line + _CONTEXT_LINES) + 1)
            shown |= {number: source[number - 1] for number in near}
        else:
            shown[site.line] = site.text
    labels = {number: ", ".join(names)[:_LONGEST_ROLE] for number, names in roles.items()}
    width = max(map(len, labels.values()), default=0)
    for position, number in enumerate(sorted(shown)):
        if position and number - 1 not in shown:
            yield f"{'':{width}} {'...':>4}\n"
        line = f"{labels.get(number, ''):{width}} {number or '':>4}  {shown[number][:_LONGEST_LINE]}"
        yield [tag("mark", line) if number in labels else line, "\n"]
