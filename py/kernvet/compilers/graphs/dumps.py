"""The modules in a folder that `--xla_dump_to` wrote, or in any folder of modules."""

import re
from pathlib import Path

from kernvet.support.errors import InputError
from kernvet.support.text import shown

_DUMPED = re.compile(r"(module_\d+\..+?)\.(?:\w+(?:\.\d)?_)?(before|after)_optimizations(\.txt|\.hlo|\.hlo\.pb)")
_MODULE_SUFFIXES = (".hlo", ".mlir", ".mlirbc", ".stablehlo", ".pb")


def modules_in(folder: Path) -> dict[str, Path]:
    """By name. Of a dumped module, the form before optimisation is preferred, and a proto, which keeps constants."""
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file())
    except OSError as error:
        raise InputError(f"cannot read the folder: {error.strerror}", shown(folder)) from None
    dumped = [match for file in files if (match := _DUMPED.fullmatch(file.name))]
    dumped.sort(key=lambda match: (match[1], match[2] == "before", match[3] == ".hlo.pb"))
    found = {match[1]: folder / match[0] for match in dumped}
    found = found or {file.name: file for file in files if file.suffix in _MODULE_SUFFIXES}
    if not found:
        remedy = f"Run your program with XLA_FLAGS='--xla_dump_to={shown(folder)} --xla_dump_large_constants=true'."
        raise InputError("there is no module in this folder", shown(folder), remedy)
    return found
