"""HTML built from parts, in which any plain string is text."""

import html
import re
from collections.abc import Iterable
from typing import TypeAlias

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Markup(str):
    """What `tag` makes. Nothing else is written to a page unescaped."""


Content: TypeAlias = "str | Iterable[Content]"


def tag(name: str, /, *children: Content, **attributes: object) -> Markup:
    """In the name of an attribute, a last `_` is dropped and the others are hyphens."""
    pairs = (f' {key.rstrip("_").replace("_", "-")}="{_text(str(value))}"' for key, value in attributes.items())
    return Markup(f"<{name}{''.join(pairs)}>{_joined(children)}</{name}>")


def table(headings: Iterable[str], rows: Iterable[Iterable[Content]], style: str = "") -> Markup:
    head = tag("tr", (tag("th", heading) for heading in headings))
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, body), class_=f"wide {style}".strip())


def page(title: str, *body: Content) -> str:
    """It needs no other file, and may load none."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{_STYLE}</style></head>\n{tag('body', *body)}</html>\n"
    )


def _text(text: str) -> str:
    return html.escape(_UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text))


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else _text(content)
    return "".join(map(_joined, content))


_STYLE = """
:root { color-scheme: light dark; --ink: #1c2128; --faint: #59636e; --paper: #fff; --panel: #f4f6f8; --rule: #d0d7de;
  --bad: #c62828; --bad-wash: #fde4e2; --good: #19733a; --doubt: #8f5f00; --link: #0b5cc4 }
@media (prefers-color-scheme: dark) { :root { --ink: #e3e8ee; --faint: #9aa4af; --paper: #12161b; --panel: #1c222a;
  --rule: #39424d; --bad: #ff7b72; --bad-wash: #48211f; --good: #5fd07f; --doubt: #e3b341; --link: #79b8ff } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem } h3 { font-size: 1rem; margin: 0 }
a { color: var(--link) } p, ul { margin: .4rem 0 } .faint, figcaption { color: var(--faint); font-size: .9em }
.bad { color: var(--bad) } .good { color: var(--good) } .doubt { color: var(--doubt) }
section { border: 1px solid var(--rule); border-radius: 6px; padding: .8rem 1rem; margin: 1rem 0 }
pre { font: 13px/1.45 ui-monospace, monospace; background: var(--panel); margin: .3rem 0; padding: .4rem .6rem;
  overflow-x: auto; border-radius: 4px }
pre.prose { white-space: pre-wrap } mark { background: var(--bad-wash); color: inherit; font-weight: 600 }
figure { margin: .7rem 0 } .wide, figure { overflow-x: auto } table { border-collapse: collapse; overflow-wrap: normal }
td, th { text-align: left; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid var(--rule); vertical-align: top }
.numbers :is(td, th):not(:first-child) { text-align: right; font-variant-numeric: tabular-nums }
details { margin-top: .5rem } summary { color: var(--faint); cursor: pointer } ul { padding-left: 1.2rem }
svg { display: block; max-width: 100%; height: auto; margin-bottom: .3rem; fill: currentColor }
svg text, svg text.faint { font: 12px ui-monospace, monospace } svg text.name { font-weight: 600 }
svg .none { fill: var(--panel); stroke: var(--rule) } svg .all { fill: var(--bad); stroke: var(--paper) }
svg .some { fill: var(--bad); fill-opacity: .4; stroke: var(--paper) } svg .edge { stroke: var(--faint); fill: none }
svg .marked { fill: var(--bad-wash); stroke: var(--bad); stroke-width: 2 }
svg .hot { fill: var(--link); stroke: var(--paper) } svg .ribbon { fill: var(--link) }
"""
