"""Times a proof that a kernel has no race or fault, beside SentryWard's on the same PTX. Both are CPU times."""

import argparse
import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import kernvet
from kernvet import frontends
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.spec.sizes import cases

_SOURCE = Path(__file__).with_name("simulated.cu")
_ENTRY, _SIZE = "matmul", 256
_ARGS = ["c: out f32[16, 256] = 0", "a: in f32[16, 256]", "b: in f32[256, 256]", f"n: s32 = {_SIZE}"]
# With more blocks, or on the softmax beside it, SentryWard answers `unsupported`.
_GRID, _BLOCK = [1, 1, 1], [16, 16, 1]


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the `sentryward` command")
    command = parser.parse_args().program
    built = kernvet.cuda_kernel(src=_SOURCE, entry=_ENTRY, args=_ARGS, grid=_GRID, block=_BLOCK)
    program = frontends.load(built, cases(built)[0])
    assert isinstance(program, PtxProgram)
    with tempfile.TemporaryDirectory() as folder:
        source, settings = Path(folder, "kernel.ptx"), Path(folder, "input.json")
        source.write_text(program.module.text)
        kernel = kernvet.ptx_kernel(source, _ENTRY, _ARGS, grid=_GRID, block=_BLOCK)
        for label in ("with start-up", "again"):
            start = time.process_time()
            verdict = kernvet.equiv(kernel).verdict
            ours = time.process_time() - start
            print(f"kernvet, {label}: {verdict}, {ours:.2f} s")
        size = {"parameter": len(_ARGS) - 1, "type": "u32", "value": _SIZE}
        launch = {"entry": _ENTRY, "launch": {"grid_dim": _GRID, "block_dim": _BLOCK}, "arguments": [size]}
        settings.write_text(json.dumps({"schema": "spverify.kernel-input/v1", **launch}))
        start = _children_seconds()
        answer = subprocess.run([command, source, "--input", settings], stdout=subprocess.PIPE, check=False).stdout
        theirs = _children_seconds() - start
    print(f"SentryWard: {json.loads(answer)['result']}, {theirs:.1f} s, or {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    main()
