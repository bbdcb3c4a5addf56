import random
import shutil

import numpy as np
import pytest

import kernvet
from kernvet import hlo
from kernvet.cli.main import main
from kernvet.compilers import screening
from kernvet.compilers.isolation.example import named
from kernvet.compilers.programs import campaign
from kernvet.compilers.programs.choices import Choices, mutated
from kernvet.compilers.programs.templates import TEMPLATES, generate
from kernvet.fuzz.expectation import expect
from kernvet.hlo import printer
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline
from kernvet.values.bounds import Bounds
from support.generating import small_batches  # noqa: F401

SMALL = [name for name in TEMPLATES if name != "large"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_any_choices_make_a_valid_program_and_the_same_one_again(name):
    for seed in range(12):
        choices = Choices(seed)
        text = printer.portable_text(generate(TEMPLATES[name], choices))
        assert printer.portable_text(generate(TEMPLATES[name], Choices(seed + 1, choices.made))) == text
        changed = generate(TEMPLATES[name], Choices(seed, mutated(choices.made, random.Random(seed))))
        assert hlo.parse(printer.portable_text(changed), "changed").entry.root.shape == changed.entry.root.shape


def test_results_are_defined():
    shares = []
    for seed in range(10 * len(SMALL)):
        subject = screening.subject_of(generate(TEMPLATES[SMALL[seed % len(SMALL)]], Choices(seed)), seed)
        expected = expect(subject.program, Bounds(), named(subject.program, subject.draws[0]), Deadline())
        shares += [np.isfinite(each.enclosure.radius).mean() for each in expected.outputs.values()]
    assert np.mean(shares) > 0.95


def test_a_wrong_result_in_a_batch_falls_on_its_own_program():
    subjects = [screening.subject_of(generate(TEMPLATES["moves"], Choices(seed)), seed) for seed in range(3)]
    text = "ENTRY m { p = pred[2] parameter(0)  x = f32[2] parameter(1)  c = f32[2] convert(p)  r = multiply(c, x) }"
    masked = screening.subject_of(hlo.parse(text, "m"), 0, strict=True)
    masked.draws = [[np.zeros(2, bool), np.ones(2, np.float32)], [np.zeros(2, bool), np.full(2, np.nan, np.float32)]]
    screening.check_passes([subjects[0], masked, *subjects[1:]], Deadline())
    assert [each.draw_to_confirm for each in (masked, *subjects)] == [1, None, None, None]
    assert ("algsimp", "multiply") in [(name, instruction.opcode) for name, instruction in masked.rewrites]
    assert masked.confirmed("", Deadline()).finding.kind == "special_value"


def test_a_campaign_resumes_where_it_stopped_and_only_with_its_own_settings(tmp_path):
    first = kernvet.xla_fuzz_test(programs=8, jobs=1, out=tmp_path).cases[0].fuzzing.generation
    assert (first.programs, first.features > 0) == (8, True)
    again = kernvet.xla_fuzz_test(programs=8, jobs=1, out=tmp_path, resume=True).cases[0].fuzzing.generation
    assert (again.programs, again.features) == (8, first.features)
    with pytest.raises(kernvet.InputError, match="the saved campaign has seed 0"):
        kernvet.xla_fuzz_test(programs=8, seed=1, out=tmp_path, resume=True)


def programs_of(settings, watch=lambda: None, **plan):
    seeds = []

    def observer(state, outcome):
        watch()
        seeds.extend(result.recipe.seed for result in outcome.results)

    return seeds, campaign.run(settings, campaign.Plan(jobs=1, observer=observer, **plan)).fuzzing.generation.programs


@pytest.mark.usefixtures("small_batches")
def test_shards_share_out_the_programs():
    (first, _), (second, _) = (programs_of(Settings(), programs=7, shard=shard, shards=2) for shard in range(2))
    assert (len(first), len(second), len({*first, *second})) == (4, 3, 7)


@pytest.mark.usefixtures("small_batches")
def test_a_campaign_goes_on_from_what_a_kill_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(campaign, "_SECONDS_BETWEEN_SAVES", -1)
    running, killed = tmp_path / "running", tmp_path / "killed"
    # The folder is copied as it stands while the second batch is still unsaved.
    whole, _ = programs_of(
        Settings(out=running), lambda: running.exists() and shutil.copytree(running, killed), programs=8
    )
    rest, total = programs_of(Settings(out=killed), programs=8, resume=True)
    assert (len(rest), total) == (4, 8) and not set(rest) & set(whole[:4])


@pytest.mark.parametrize("flags", ["--shard 2/2", "--shard x", "--programs 0", "--resume", "--known-finding nonsense"])
def test_bad_flags_are_bad_input(flags):
    assert main(["fuzz", "--generate", *flags.split()]) == 2
