"""Collects a kernel that a test file names `test_...` as one test for each check and size."""

import re
import shutil
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

import pytest

from kernvet.spec.kernel import Kernel

# pytest loads this in every project where kernvet is installed, so the checkers are imported late.
from kernvet.support import budget
from kernvet.support.errors import KernvetError


class KernelWarning(UserWarning):
    """A difference that fails only under `strict`."""


class _Unrewritten:
    """pytest rewrites every `assert` in an installed plugin's package. Compiled loops are stored by their bytecode."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("kernvet.") else None


def pytest_addoption(parser: pytest.Parser) -> None:
    # The first hook to be called, so nothing has imported the checkers yet.
    sys.meta_path.insert(0, _Unrewritten)
    group = parser.getgroup("kernvet")
    group.addoption("--kernvet-seed", type=int, default=0, metavar="N", help="chooses inputs and sampled sizes")
    group.addoption("--kernvet-executor", default="x86", metavar="NAME", help="where kernels are fuzzed (default x86)")
    group.addoption("--kernvet-seconds", type=float, metavar="N", help="the limit for one test")
    group.addoption("--kernvet-gpu", metavar="ARCH", help="run the tests on a virtual GPU, such as sm_80")
    group.addoption("--kernvet-known-findings", type=Path, metavar="FILE", help="findings to excuse on the virtual GPU")
    group.addoption("--kernvet-out", type=Path, metavar="DIR", help="where to keep reports and reproducers")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest.py, which may import torch."""
    if early_config.known_args_namespace.kernvet_gpu is not None:
        from kernvet.cli.pytest_gpu import VirtualGpu

        try:
            early_config.pluginmanager.register(VirtualGpu(early_config), "kernvet-gpu")
        except KernvetError as error:
            raise pytest.UsageError(str(error)) from None


def pytest_pycollect_makeitem(collector: pytest.Module | pytest.Class, name: str, obj: object) -> "Declaration | None":
    if not (isinstance(obj, Kernel) and collector.funcnamefilter(name)):
        return None
    return Declaration.from_parent(collector, name=name, kernel=obj)


class Declaration(pytest.Collector):
    def __init__(self, *, kernel: Kernel, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.kernel = kernel

    def collect(self) -> Iterator["Check"]:
        from kernvet.api.driver import case_names

        kernel, option = self.kernel, self.config.option
        try:
            names = case_names(kernel, option.kernvet_seed)
        except KernvetError as error:
            raise self.CollectError(f"{self.name}: {error}") from None
        checks = {"fuzz": ("fuzz", option.kernvet_executor), "equiv": ("equiv", "x86")}
        checks |= {f"equiv_{device}": ("equiv", device) for device in kernel.validate}
        for test, (check, executor) in checks.items():
            for position, name in enumerate(names):
                # No spaces, and no `=`, which -k could not match.
                words = name.replace(" ", "-").replace("=", ":")
                plan = (check, executor, position, len(names))
                yield Check.from_parent(self, name=f"{test}[{words}]", kernel=kernel, plan=plan)


class Check(pytest.Item):
    """One case, run as a shard of its own. The first therefore also notices a known finding that is gone."""

    def __init__(self, *, kernel: Kernel, plan: tuple[str, str, int, int], **keywords: Any) -> None:
        super().__init__(**keywords)
        self._kernel = kernel
        self._plan = plan

    def runtest(self) -> None:
        from kernvet.api.checks import save_report, settings_for
        from kernvet.api.driver import drive
        from kernvet.api.selection import Selection
        from kernvet.report import text

        check, executor, position, count = self._plan
        option = self.config.option
        out, keep = self._empty_folder(), bool(option.kernvet_out)
        try:
            seconds = budget.CHECK_SECONDS if option.kernvet_seconds is None else option.kernvet_seconds
            settings = settings_for(executor, option.kernvet_seed, seconds, out)
            report = drive(self._kernel, check, settings, Selection(shard=position, shards=count))
            save_report(report, out)
            keep = keep or not report.ok
        finally:
            if not keep:
                shutil.rmtree(out, ignore_errors=True)
        if not report.ok:
            pytest.fail(str(report), pytrace=False)
        if report.warnings:
            warnings.warn_explicit(text.render_warnings(report.message), KernelWarning, str(self.path), 1)
        if report.verdict == "skipped":
            pytest.skip(report.reason)
        if excuses := [each.excuse for each in report.findings] + [case.excuse for case in report.cases if case.excuse]:
            pytest.xfail(excuses[0])

    def _empty_folder(self) -> Path:
        """The same one in every run, so that failures do not pile up."""
        cache = getattr(self.config, "cache", None)
        parent = self.config.option.kernvet_out or (cache.mkdir("kernvet") if cache else None)
        if parent is None:
            return Path(tempfile.mkdtemp(prefix="kernvet-"))
        words = re.sub(r"\W+", "-", self.nodeid.partition("::")[2]).strip("-")[:80]
        folder = Path(parent, f"{words}-{zlib.crc32(self.nodeid.encode(errors='replace')):08x}")
        shutil.rmtree(folder, ignore_errors=True)
        return folder

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, KernvetError):
            from kernvet.cli.exits import describe

            return describe(excinfo.value)[0]
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.parent.name if self.parent else ''}.{self.name}"
