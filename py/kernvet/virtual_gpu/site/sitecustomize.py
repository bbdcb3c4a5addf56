"""This folder comes first on the PYTHONPATH of a command on the virtual GPU, so every Python in it runs this file."""

import importlib.machinery
import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    # The command may run a Python that lacks kernvet, as build scripts do. That one has no GPU.
    if importlib.util.find_spec("kernvet"):
        importlib.import_module("kernvet.virtual_gpu.imports").watch()
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))


_start()
