"""Writes the Python for each .proto under py/, or with --check, fails if what is there is out of date."""

import argparse
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc


def generate(root: Path) -> dict[Path, bytes]:
    schemas = sorted(str(path.relative_to(root)) for path in root.rglob("*.proto"))
    with tempfile.TemporaryDirectory() as out:
        if protoc.main(["protoc", f"-I{root}", f"--python_out={out}", f"--pyi_out={out}", *schemas]) != 0:
            sys.exit(1)
        return {root / path.relative_to(out): path.read_bytes() for path in Path(out).rglob("*_pb2.py*")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    root = Path("py")
    wanted = generate(root)
    present = {path: path.read_bytes() for suffix in ("py", "pyi") for path in root.rglob(f"*_pb2.{suffix}")}
    stale = sorted(path for path in wanted.keys() | present.keys() if wanted.get(path) != present.get(path))
    if check and stale:
        sys.exit(f"Out of date: {', '.join(map(str, stale))}\nRun tools/generate_protos.")
    for path in stale:
        if path in wanted:
            path.write_bytes(wanted[path])
        else:
            path.unlink()
        print(f"{'Wrote' if path in wanted else 'Removed'} {path}")


if __name__ == "__main__":
    main()
