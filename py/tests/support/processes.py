"""Starting other processes, and waiting for what they do."""

import os
import sys
import time
from pathlib import Path

# Taken before any test changes the working directory.
PYTHONPATH = os.pathsep.join(map(os.path.abspath, sys.path))


def python_environment(**changes):
    """One in which another Python imports what this one does."""
    return {**os.environ, "PYTHONPATH": PYTHONPATH, **changes}


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def has_ended(pid):
    return eventually(lambda: not is_running(pid))
