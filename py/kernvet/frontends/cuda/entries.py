"""Has the compiler produce the kernel that `entry` names, and tells its symbol."""

import re
from typing import NamedTuple

from kernvet.frontends import symbols
from kernvet.frontends.cuda.diagnostics import EpilogueError
from kernvet.frontends.cuda.nvcc import Additions, Compiled, Nvcc
from kernvet.support.errors import InputError

# A variable that points to the kernel. It instantiates a template, and its initial value is the symbol.
POINTER = "kernvet_entry"

_POINTED_TO = re.compile(rf"\b{POINTER} = ([\w$]+)")


class Resolved(NamedTuple):
    compiled: Compiled
    symbol: str
    # What must follow the user's file for the kernel to be there.
    epilogue: str


def resolve(nvcc: Nvcc, entry: str) -> Resolved:
    name = symbols.source_name(entry)
    stem, bracket, arguments = name.partition("<")
    complaint = ""
    if bracket and name == entry and symbols.GAP not in entry:
        try:
            return _instance(nvcc, _qualified(nvcc, stem) + bracket + arguments)
        except EpilogueError as error:
            complaint = error.message
    compiled, place = nvcc.whole(), nvcc.sources.names[0]
    present = re.findall(r"\.entry\s+([\w$]+)", compiled.ptx)
    if symbols.matching(entry, present):
        return Resolved(compiled, symbols.choose(entry, present, place), "")
    templates = [each.name for each in nvcc.kernels() if each.template_parameters]
    if not complaint and symbols.GAP not in entry and _qualified(nvcc, stem) in templates:
        try:
            # A mangled symbol has the types of the parameters too, which tell overloads apart.
            return _instance(nvcc, _qualified(nvcc, stem) + "<" + (arguments or ">"), symbols.parameters(entry))
        except EpilogueError as error:
            complaint = error.message
    if complaint and _qualified(nvcc, stem) in templates:
        remedy = 'Give every template argument, as in entry = "scale<float, TILE>". Size names may be used.'
        raise InputError(f"`{name}` is no instance of that template: {complaint}", place, remedy)
    offered = [f"{template}<...>" for template in templates]
    return Resolved(compiled, symbols.choose(entry, present, place, offered), "")


def _qualified(nvcc: Nvcc, name: str) -> str:
    """The namespace may be left out if only one has such a kernel."""
    matches = {each.name for each in nvcc.kernels() if f"::{each.name}".endswith(f"::{name.strip()}")}
    return matches.pop() if len(matches) == 1 else name.strip()


def _instance(nvcc: Nvcc, name: str, parameters: str = "") -> Resolved:
    cast = f"(void (*){parameters})" if parameters else ""
    epilogue = f"__device__ void *{POINTER} = (void *){cast}&{name};"
    compiled = nvcc.compile(Additions(epilogue=epilogue))
    symbol = _POINTED_TO.search(compiled.ptx)
    if not symbol or not re.search(rf"\.entry\s+{re.escape(symbol[1])}\s*\([^;{{]*\{{", compiled.ptx):
        raise EpilogueError("it is not a `__global__` function with a body")
    return Resolved(compiled, symbol[1], epilogue)
