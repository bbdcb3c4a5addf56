"""Reading zip archives, and the .npz files that are made of them."""

import io
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kernvet.support.errors import InputError
from kernvet.support.stored import check_version
from kernvet.support.text import MAX_FILE_BYTES, abridged, read_bytes, require_file, shown

MAX_UNPACKED_BYTES = 4 << 30
_VERSION = 1
# The comment of an archive that we write. One from numpy has none.
STAMP = b"kernvet %d" % _VERSION


def read_members(path: Path, is_wanted: Callable[[str], bool], most: int = MAX_UNPACKED_BYTES) -> dict[str, bytes]:
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if stamp := re.fullmatch(rb"kernvet (\d{1,9})", archive.comment):
                check_version(int(stamp[1]), _VERSION, shown(path))
            members = [member for member in archive.infolist() if is_wanted(member.filename)]
            if sum(member.file_size for member in members) <= most:
                return {member.filename: archive.read(member) for member in members}
    except InputError:
        raise
    except Exception as error:  # zipfile and its codecs have a dozen kinds, and no list of them.
        raise InputError(f"cannot read the archive: {abridged(str(error)) or 'too large'}", shown(path)) from None
    raise InputError(f"the archive unpacks to more than the limit of {most >> 20:,} MiB", shown(path))


def read_arrays(path: Path) -> dict[str, np.ndarray[Any, Any]]:
    """An .npz file. Arrays of Python objects are refused, since loading them would run code."""
    problem, remedy = "not an .npz file of plain arrays", "Write it with numpy.savez."
    require_file(path, MAX_FILE_BYTES)
    try:
        members = read_members(path, lambda name: True)
    except InputError as error:
        if error.remedy:
            raise
        raise InputError(f"{problem}: {error.message}", error.place, remedy) from None
    arrays = {}
    for name in list(members):
        try:
            array = np.lib.format.read_array(io.BytesIO(members.pop(name)), allow_pickle=False)
        except Exception as error:  # As for zipfile. The header is read as a Python literal.
            raise InputError(f"{problem}: `{name}`: {abridged(str(error))}", shown(path), remedy) from None
        arrays[name.removesuffix(".npy")] = array
    return arrays


def packed(arrays: Mapping[str, np.ndarray[Any, Any]]) -> bytes:
    """An .npz file."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.comment = STAMP
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    return stream.getvalue()
