"""A fixture that puts `support.mock_driver` behind the real cuda-bindings.."""

import subprocess
from pathlib import Path

import pytest

from kernvet.support import workers

SOURCE = Path(__file__).parents[3] / "testdata" / "devices" / "libcuda.c"


@pytest.fixture(scope="module")
def mock_gpu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    options = ["-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld", "-Wl,-soname,libcuda.so.1"]
    subprocess.run([workers.tools.find("clang"), *options, SOURCE, "-o", folder / "libcuda.so.1"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
        patch.setenv("KERNVET_LOCKS", str(folder))
        workers.shared("cuda").close()
        yield folder
        workers.shared("cuda").close()
