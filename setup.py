"""Compiles the checks' inner loops into the wheel, so that the first check need not. pyproject.toml has all else."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithLoops(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        path = os.pathsep.join(filter(None, [str(Path(self.build_lib).absolute()), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-B", "-P", "-m", "kernvet.cli.warm_cache", "--for-wheel"]
        if subprocess.run(command, env=os.environ | {"PYTHONPATH": path}).returncode:
            self.warn("the inner loops could not be compiled, so each will be on its first use")


setup(cmdclass={"build_py": BuildWithLoops})
