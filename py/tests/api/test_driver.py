import time

import pytest

import kernvet
from kernvet.api import excuses
from kernvet.api.driver import drive
from kernvet.api.selection import Selection
from kernvet.frontends import artifacts
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline
from kernvet.support.workers import Crashed
from support.declarations import declared, failed, finding, script_checks

SIZES = {"n": [1, 2, 3, 12]}


@pytest.fixture
def check(monkeypatch):
    def run(answers, selection=None, name="fuzz", **attributes):
        script_checks(monkeypatch, answers)
        return drive(declared(sizes=SIZES, **attributes), name, Settings(), selection)

    return run


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        ({}, "passed"),
        ({2: kernvet.Undecided("slow")}, "unknown"),
        ({2: MemoryError()}, "unknown"),
        ({2: Crashed("the compiler was ended by SIGABRT")}, "unknown"),
        ({1: kernvet.Undecided("slow"), 2: kernvet.Unsupported("tex")}, "unsupported"),
        ({1: kernvet.Unsupported("tex"), 3: failed(finding())}, "failed"),
        ({1: CaseResult(verdict="proved", findings=[finding()])}, "failed"),
        ({1: CaseResult(verdict="failed")}, "failed"),
    ],
)
def test_the_worst_case_gives_the_verdict_and_every_case_runs(check, answers, verdict):
    report = check(answers)
    assert (report.verdict, report.ok, bool(report), len(report.cases)) == (verdict, not answers, not answers, 4)


@pytest.mark.parametrize(("sizes", "verdict"), [([1], "unknown"), ([1, 2, 3, 4, 5, 6, 7], "passed")])
def test_a_slow_compiler_is_named_and_costs_no_case_its_share(monkeypatch, sizes, verdict):
    def compile_and_run(settings):
        artifacts.cached([f"slow {sizes}"], lambda: time.sleep(1.1) or b"")
        settings.deadline.check("running the kernel, which may never end")
        return CaseResult(verdict="passed")

    script_checks(monkeypatch, {1: compile_and_run})
    report = drive(declared(sizes={"n": sizes}), "fuzz", Settings(deadline=Deadline.after(1 + 2 * (len(sizes) > 1))))
    assert report.verdict == verdict
    assert ("compiling took" in str(report)) == (verdict == "unknown") and "never end" not in str(report)


def test_findings_get_their_case_and_source_line(check):
    (found,) = check({2: failed(finding(line=3))}).findings
    assert (found.case, found.sites[0].text) == ("n=2", "import kernvet")


@pytest.mark.parametrize("answer", [KeyError("oops"), CaseResult()])
def test_a_bug_of_ours_is_an_internal_error_that_nothing_excuses(check, answer):
    with pytest.raises(kernvet.InternalError) as caught:
        check({3: answer}, allow_unknown={"fuzz": "why"})
    assert "\n" not in str(caught.value)


def test_strict_turns_warnings_into_findings(check):
    answers = {1: CaseResult(verdict="passed", warnings=[finding("special_value")])}
    lenient, strict = check(answers), check(answers, strict=True)
    assert (lenient.verdict, len(lenient.warnings), len(lenient.findings)) == ("passed", 1, 0)
    assert (strict.verdict, len(strict.warnings), len(strict.findings)) == ("failed", 0, 1)


def test_allow_unknown_covers_its_own_test_and_no_finding(check):
    undecided = {1: kernvet.Unsupported("tex")}
    allowed = {"equiv": "textures"}
    report = check(undecided, name="equiv", allow_unknown=allowed)
    assert (report.verdict, report.ok, report.reason, report.cases[0].excuse) == (
        "unsupported",
        True,
        "tex",
        "textures",
    )
    assert not check(undecided, name="fuzz", allow_unknown=allowed).ok
    assert not check({**undecided, 2: failed(finding())}, name="equiv", allow_unknown=allowed).ok


def test_skip_runs_nothing_and_says_so(check):
    report = check({1: KeyError()}, skip={"fuzz": "slow"})
    assert (report.verdict, report.ok, report.reason, report.cases) == ("skipped", True, "slow", [])
    assert check({}, skip={"layout": "slow"}).verdict == "passed"


@pytest.mark.parametrize(
    ("key", "excused"),
    [
        ("fuzz_x86: race", True),
        ("fuzz: race at declarations.py:3", True),
        ("fuzz: race at support/declarations.py", True),
        ("fuzz: race at y", True),
        ("fuzz: race at y[0, 4]", True),
        ("fuzz: race at %dot.7", True),
        ("fuzz: race at n=2", True),
        ("fuzz: race if jaxlib<0.12", True),
        ("fuzz: race if jaxlib<0.11", False),
        ("fuzz: race at declarations.py:30", False),
        ("fuzz: race at ations.py:3", False),
        ("fuzz: race at n=1", False),
        ("fuzz: wrong_value", False),
        ("fuzz_gpu: race", False),
        ("equiv: race", False),
    ],
)
def test_what_a_known_finding_excuses(check, monkeypatch, key, excused):
    monkeypatch.setattr(excuses, "jaxlib_version", lambda: "0.11.2")
    sites = [Site(file="declarations.py", line=3, instruction="dot.7")]
    report = check(
        {2: failed(Finding(kind="race", buffer="y", index=[0, 4], sites=sites))}, known_findings={key: "why"}
    )
    assert (report.verdict, report.ok, report.findings[0].excuse) == ("failed", excused, "why" if excused else "")


def test_an_excused_finding_hides_nothing(check):
    known = {"fuzz: race": "why"}
    report = check({1: failed(finding(), finding("wrong_value"))}, known_findings=known)
    assert (report.ok, [each.kind for each in report.findings]) == (False, ["wrong_value", "race"])
    report = check({1: failed(finding()), 2: kernvet.Undecided("slow")}, known_findings=known)
    assert (report.ok, report.verdict) == (False, "unknown")
    assert not check({1: CaseResult(verdict="unknown", findings=[finding()])}, known_findings=known).ok


def test_checks_can_ask_what_is_excused(monkeypatch):
    calls = script_checks(monkeypatch, {})
    kernvet.fuzz(declared(sizes=SIZES, known_findings={"fuzz: race at n=2": "why"}))
    assert [settings.excused(finding()) for _, settings in calls] == [False, True, False, False]


def test_a_stale_known_finding_fails_unless_it_is_flaky_or_could_be_hidden(check):
    report = check({}, known_findings={"fuzz: race": "why"})
    assert (report.ok, list(report.message.stale)) == (False, ["fuzz: race"])
    assert check({}, known_findings={"fuzz: race flaky": "why", "equiv: race": "why"}).ok
    assert check({1: kernvet.Undecided("")}, known_findings={"fuzz: race": "why"}, allow_unknown={"fuzz": "why"}).ok


@pytest.mark.parametrize("shards", [2, 3, 6])
def test_sharding_changes_no_outcome(check, shards):
    def sharded(answers):
        known = {"fuzz: race": "why"}
        return [check(answers, Selection(shard=shard, shards=shards), known_findings=known) for shard in range(shards)]

    reports = sharded({2: failed(finding())})
    assert all(report.ok for report in reports)
    assert sorted(case.name for report in reports for case in report.cases) == ["n=1", "n=12", "n=2", "n=3"]
    assert [report.ok for report in sharded({})].count(False) == 1


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("n=1", "n=1"), ("n=1*", "n=1 n=12"), ("n=2,n=3", "n=2 n=3"), ("-n=1*", "n=2 n=3"), ("2$", "n=2 n=12")],
)
def test_a_filter_chooses_cases_and_calls_nothing_stale(check, pattern, names):
    report = check({}, Selection(pattern), known_findings={"fuzz: race": "why"})
    assert (report.ok, [case.name for case in report.cases]) == (True, names.split())


@pytest.mark.parametrize("pattern", ["n=7", "("])
def test_no_case_is_no_pass(check, pattern):
    with pytest.raises(kernvet.InputError, match="matches no case"):
        check({}, Selection(pattern))


def test_early_cases_leave_time_for_later_ones(monkeypatch):
    calls = script_checks(monkeypatch, {})
    whole = Deadline.after(6000)
    drive(declared(sizes=SIZES), "fuzz", Settings(deadline=whole))
    assert [settings.deadline.seconds_left for _, settings in calls] == pytest.approx(
        [3000, 3600, 4500, 6000], rel=0.05
    )


def test_cases_that_time_did_not_reach_are_unknown(monkeypatch):
    calls = script_checks(monkeypatch, {})
    report = drive(declared(sizes=SIZES), "fuzz", Settings(deadline=Deadline(0)))
    assert (calls, report.verdict, len(report.cases)) == ([], "unknown", 4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"executor": "npu"}, "no executor `npu`"), ({"seed": -1}, "seed"), ({"seconds": 0}, "seconds")],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(kernvet.InputError, match=message):
        kernvet.fuzz(declared(), **keywords)


def test_only_kernels_with_arguments_can_be_checked():
    with pytest.raises(kernvet.InputError, match="only a reference"):
        kernvet.equiv(kernvet.jax_kernel(abs))
    with pytest.raises(kernvet.InputError, match="expected a kernel"):
        kernvet.fuzz("softmax.cu")
