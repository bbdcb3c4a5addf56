"""Files that version 1 of each format wrote. They must always open: add samples, and keep these."""

import gzip
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet.api import driver
from kernvet.compilers.programs import state as campaigns
from kernvet.frontends import supplied
from kernvet.frontends.jax import worker as jax_worker
from kernvet.hunt import state
from kernvet.hunt import text as hunt_text
from kernvet.layout import graph_file, propeller
from kernvet.layout.policies import load_policy, with_parameters
from kernvet.report.model import Report
from kernvet.spec import dtypes, sizes
from kernvet.spec.case import Buffer, Case, Role, Scalar
from kernvet.spec.proto.hunt_pb2 import Evolution, Hunt, Reply
from kernvet.spec.serialize import from_spec, read_spec
from kernvet.spec.settings import Settings
from kernvet.support.archives import read_arrays
from kernvet.support.files import write_atomically

CORPUS_CASE = Case("", (Buffer("x", Role.IN, dtypes.BY_NAME["bf16"], (4,)), Scalar("scale", dtypes.F32)))
SAMPLES = Path(__file__).parents[3] / "testdata" / "stored"


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    for file in (file for file in SAMPLES.rglob("*") if file.is_file()):
        write_atomically(tmp_path / file.relative_to(SAMPLES), file.read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jax_worker, "jaxlib_version", lambda: "0.12.1")
    Path("campaign.json").write_bytes(gzip.decompress(Path("campaign.json.gz").read_bytes()))


def report(path):
    return Report.from_json(Path(path).read_text())


def campaign(path):
    return campaigns.start(Settings(out=Path()), shard=0, shards=1, strict=False, resume=True)


@pytest.mark.parametrize(
    ("name", "words"),
    [("race", "reverse.cu:15"), ("wrong_cells", "84 of 576"), ("miscompile", "slice_fusion"), ("layout", "96,028")],
)
def test_a_report(name, words):
    loaded = report(f"reports/{name}.json")
    assert words in str(loaded) and words in loaded.to_html()
    assert Report.from_json(loaded.to_json()) == loaded


@pytest.mark.parametrize(
    ("name", "kind"), [("ptx_race", "race"), ("cuda_against_jax", "wrong_value"), ("launch", "uninitialized_read")]
)
def test_a_reproducer_replays(name, kind):
    assert [each.kind for each in driver.replay(Path("reproducers", name), Settings()).findings] == [kind]


def test_a_kernel_spec():
    kernel = from_spec(read_spec(Path("kernel.json")), Path())
    assert [case.block[0] for case in sizes.cases(kernel)] == [1, 24, 32, 32, 32]
    assert (kernel.reference.entry, kernel.assume) == ("causal", ("x > 0",))


def test_a_corpus():
    inputs = supplied.from_file(Path("corpus.npz"), CORPUS_CASE)
    assert (inputs["x"].tolist(), inputs["scale"].item()) == ([0, 1, 2, 3], 0.5)


def test_a_profile_its_order_and_a_policys_parameters():
    graph = graph_file.load(Path("layout/graph.npz"))
    policy = with_parameters(load_policy("interprocedural"), "layout/parameters.json")
    order = propeller.read(Path("layout/cc_profile.txt"), Path("layout/ld_profile.txt"))
    assert policy.values["backward_distance"] == 680

    def blocks(order):
        return sorted((piece.function, block) for piece in order.pieces for block in piece.blocks)

    assert len(graph.blocks) == 16 and len(blocks(order)) == 13 and blocks(policy.order(graph)) == blocks(order)


def test_the_trials_of_tuning():
    optuna = pytest.importorskip("optuna")
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("layout/trials/trials.jsonl"))
    assert round(optuna.load_study(study_name=None, storage=storage).best_value, 4) == 0.0256


def test_the_state_of_searches():
    assert campaign("campaign.json").totals.programs == 16
    hunt = state.read(Path("hunt/report.json"), Hunt())
    assert "+  __syncthreads();" in hunt_text.render(
        state.resume(Path("hunt"), Hunt(fingerprint=hunt.fingerprint)), 1, Path()
    )
    assert state.read(Path("evolve/report.json"), Evolution()).winner == 1
    assert "SEARCH" in state.read(Path("evolve/replies/0001-evolver.json"), Reply()).text


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("reports/race.json", report),
        ("kernel.json", read_spec),
        ("reproducers/ptx_race/reproducer.json", lambda path: driver.replay(path.parent, Settings())),
        ("reproducers/launch/launch.json", lambda path: driver.replay(path.parent, Settings())),
        ("layout/parameters.json", lambda path: with_parameters(load_policy("interprocedural"), path)),
        ("layout/graph.npz", graph_file.load),
        ("campaign.json", campaign),
        ("corpus.npz", lambda path: supplied.from_file(path, CORPUS_CASE)),
        ("hunt/report.json", lambda path: state.resume(path.parent, Hunt())),
        ("evolve/report.json", lambda path: state.resume(path.parent, Evolution())),
    ],
)
def test_a_newer_file_says_so(name, load):
    if name == "corpus.npz":
        with zipfile.ZipFile(name, "a") as archive:
            archive.comment = b"kernvet 99"
    elif name.endswith(".npz"):
        np.savez(name, **read_arrays(Path(name)) | {"version": 99})
    else:
        fields = json.loads(Path(name).read_text())
        Path(name).write_text(json.dumps(fields | {key: 99 for key in fields if "version" in key} | {"novelty": 1}))
    with pytest.raises(kernvet.InputError, match="newer kernvet"):
        load(Path(name))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("load", [graph_file.load, lambda path: supplied.from_file(path, CORPUS_CASE)])
def test_a_pickle_is_never_loaded(load):
    np.savez("pickled.npz", **dict.fromkeys(("x", "version"), np.array([MakesAFolder()])))
    with pytest.raises(kernvet.InputError):
        load(Path("pickled.npz"))
    assert not Path("ran").exists()


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    before = {file: file.read_bytes() for file in Path("reports").iterdir()}
    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(Path("reports/race.json"), "new")
    assert {file: file.read_bytes() for file in Path("reports").iterdir()} == before
