"""The file in which a project excuses findings."""

import tomllib
from pathlib import Path

from kernvet.spec.expectations import parse_known_finding
from kernvet.support.errors import InputError
from kernvet.support.text import read_source, shown

FILE = "kernvet.toml"
_FORM = 'Write `[known_findings]`, and under it lines such as `"race at scan.cu:20" = "the reason"`.'


def read(given: Path | None, folder: Path) -> dict[str, str]:
    """The file that is given, or else the nearest one in or above the folder."""
    path = given or next((each / FILE for each in (folder, *folder.parents) if (each / FILE).is_file()), None)
    if path is None:
        return {}
    try:
        tables = tomllib.loads(read_source(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}", shown(path), _FORM) from None
    known = tables.pop("known_findings", {})
    if tables or not isinstance(known, dict):
        raise InputError(f"unexpected `{next(iter(tables), 'known_findings')}`", shown(path), _FORM)
    for key, reason in known.items():
        if not isinstance(reason, str) or not reason.strip():
            raise InputError(f"`{key}` has no reason", shown(path), _FORM)
        try:
            parse_known_finding(key, reason, "exec")
        except InputError as error:
            remedy = _FORM if error.remedy.startswith("Write") else error.remedy
            raise InputError(f"`{key}`: {error.message}", shown(path), remedy) from None
    return dict(known)
