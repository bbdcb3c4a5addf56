"""Under `pytest --kernvet-gpu`: puts the process on the virtual GPU, and judges each test by what it launched."""

import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from kernvet.api.checks import save_report
from kernvet.frontends.gpu_models import capability_of, model_of
from kernvet.report import model, text
from kernvet.spec.proto.report_pb2 import Report
from kernvet.spec.verdicts import Verdict
from kernvet.support import budget
from kernvet.support.errors import InputError
from kernvet.support.text import counted, printable
from kernvet.virtual_gpu import imports, journal, known_findings, summary
from kernvet.virtual_gpu.cuda import toolkit
from kernvet.virtual_gpu.environment import environment
from kernvet.virtual_gpu.reporter import Interrupted, current_reporter
from kernvet.virtual_gpu.settings import Settings

_SECONDS_BETWEEN_PROGRESS = 20.0
# A worker of xdist keeps its journal in its controller's folder.
_FOLDER = "KERNVET_PYTEST_FOLDER"


class _Failed(Interrupted, pytest.fail.Exception):  # type: ignore[name-defined,misc]
    """pytest remembers only its own outcomes of a fixture, for the next test that uses it."""


class _Skipped(Interrupted, pytest.skip.Exception):  # type: ignore[name-defined,misc]
    pass


class VirtualGpu:
    def __init__(self, config: pytest.Config) -> None:
        option = config.known_args_namespace
        capability = capability_of(option.kernvet_gpu, "--kernvet-gpu")
        for name in ("torch", "triton"):
            if name in sys.modules and not imports.is_watching():
                remedy = "Turn off the plugin that imports it, or run `kernvet exec -- pytest --kernvet-gpu=...`."
                raise InputError(f"{name} was imported before the virtual GPU could be put under it", remedy=remedy)
        self._is_worker = "PYTEST_XDIST_WORKER" in os.environ and _FOLDER in os.environ
        self._folder = Path(os.environ[_FOLDER] if self._is_worker else tempfile.mkdtemp(prefix="kernvet-"))
        self._out = Path(option.kernvet_out or config.rootpath / ".pytest_cache/d/kernvet-gpu").absolute()
        if not (self._is_worker or option.kernvet_out):
            shutil.rmtree(self._out, ignore_errors=True)
        seconds = option.kernvet_seconds or budget.VIRTUAL_TEST_SECONDS
        if option.kernvet_seconds is not None and not option.kernvet_seconds > 0:
            raise InputError("expected a positive number", "--kernvet-seconds")
        known = known_findings.read(option.kernvet_known_findings, config.rootpath)
        path = self._folder / f"{os.getpid()}.journal"
        self._settings = Settings(capability, seconds, str(self._out), str(path), known)
        self._reader = journal.Reader(path)
        self._is_over = threading.Event()
        os.environ.update(environment(self._settings) | {_FOLDER: str(self._folder)})
        current_reporter().interruption = lambda reason, is_skip: (_Skipped if is_skip else _Failed)(reason)
        # By test, its findings, which stand if a plugin runs it again. An autotuner would not try its configs twice.
        self._failures: dict[str, Any] = {}
        self._outside = journal.Entries()
        toolkit.preload()
        imports.watch()
        config.add_cleanup(self._close)

    def _close(self) -> None:
        self._is_over.set()
        if not self._is_worker:
            shutil.rmtree(self._folder, ignore_errors=True)

    def pytest_report_header(self) -> str:
        return f"kernvet: {model_of(self._settings.capability).name}, {self._settings.seconds:g} s for each test"

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not self._is_worker and session.config.get_verbosity() >= 0:
            terminal = os.fdopen(os.dup(1), "w") if sys.stdout is sys.__stdout__ else None
            self._last_result = time.monotonic()
            threading.Thread(target=self._show_progress, args=(terminal,), daemon=True).start()

    def _show_progress(self, terminal: Any) -> None:
        readers: dict[Path, journal.Reader] = {}
        entries = journal.Entries()
        while terminal and not self._is_over.wait(_SECONDS_BETWEEN_PROGRESS):
            if time.monotonic() - self._last_result > _SECONDS_BETWEEN_PROGRESS:
                for path in self._folder.glob("*.journal"):
                    entries.add(readers.setdefault(path, journal.Reader(path)).read())
                counts = text.launch_counts(summary.launches_in(entries))
                latest = f"; the last was {entries.latest}" if entries.latest else ""
                print(printable(f"\nkernvet: {counts}{latest}"), file=terminal, flush=True)

    def pytest_runtest_logreport(self) -> None:
        self._last_result = time.monotonic()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """A file may launch kernels as it is imported."""
        self._outside.add(self._reader.read())
        report = yield
        if isinstance(collector, pytest.Module):
            _judge(report, collector.nodeid, (str(collector.path), 1), self._reader.read())
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._outside.add(self._reader.read())
        current_reporter().begin(is_test=True)

    def pytest_runtest_logfinish(self) -> None:
        current_reporter().begin(is_test=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        current_reporter().end()
        # To show a failure, pytest prints the tensors in its frames.
        with current_reporter().muted():
            report = yield
        entries, error = self._reader.read(), call.excinfo.value if call.excinfo else None
        if isinstance(error, _Skipped) and isinstance(error.__context__, AssertionError) and not entries.findings:
            report.outcome, report.longrepr = "failed", "".join(traceback.format_exception(error.__context__))
        else:
            _judge(report, item.nodeid, (str(item.path), (item.location[1] or 0) + 1), entries)
        if report.failed and entries.findings:
            self._failures[item.nodeid] = report.longrepr
        elif report.passed and call.when == "call" and item.nodeid in self._failures:
            report.outcome, report.longrepr = "failed", self._failures[item.nodeid]
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A `conftest.py` or a hook may launch kernels too."""
        self._outside.add(self._reader.read())
        if not (outside := summary.report_of("outside any test", "exec", self._outside)).ok:
            print(f"\n{text.render_problems(outside)}", file=sys.stderr)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def _whole(self) -> Report:
        entries = journal.Entries()
        for path in sorted(self._folder.glob("*.journal")):
            entries.add(journal.Reader(path).read())
        return summary.report_of("pytest", "exec", entries, model_of(self._settings.capability).name)

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        whole = self._whole()
        excused = sum(bool(finding.excuse) for finding in whole.findings)
        known = f"; {counted(excused, 'known finding')} excused" if excused else ""
        terminalreporter.write_line(f"kernvet: {text.launch_counts(whole.launches)}{known}")
        if config.option.kernvet_out:
            save_report(model.Report(whole), self._out)


def _judge(report: Any, name: str, place: tuple[str, int], entries: journal.Entries) -> None:
    """The journal decides, so that no handler or `xfail` in the test can hide a finding."""
    if not (entries.findings or entries.refusals) or (result := summary.report_of(name, "exec", entries)).ok:
        return
    vars(report).pop("wasxfail", None)
    if result.verdict == Verdict.UNKNOWN:
        first = next(case for case in result.cases if case.verdict == Verdict.UNKNOWN)
        reason = f"kernvet: {first.name} is beyond the budget: {first.reason.splitlines()[0]}"
        report.outcome, report.longrepr = "skipped", (*place, reason)
    else:
        report.outcome, report.longrepr = "failed", text.render_problems(result)
