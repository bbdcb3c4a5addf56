"""These tests are about faults of one release. Bazel runs them under it."""

from importlib.metadata import version

import pytest


@pytest.fixture(autouse=True, scope="module")
def _that_release():
    if version("jaxlib") != "0.10.2":
        pytest.skip("needs jaxlib 0.10.2")
