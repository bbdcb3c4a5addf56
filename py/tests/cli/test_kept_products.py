import pytest

from kernvet.frontends import artifacts
from kernvet.support import disk_cache


@pytest.fixture
def new_run(monkeypatch, tmp_path):
    def run(product):
        artifacts.use(None)
        artifacts.keep_between_runs()
        return artifacts.cached_between_runs(["key"], lambda: product)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("KERNVET_ARTIFACTS_LASTING", "")
    return run


def test_a_product_outlasts_the_run_unless_it_is_damaged(new_run):
    assert (new_run(b"first"), new_run(b"second")) == (b"first", b"first")
    (entry,) = disk_cache.entries(disk_cache.users_folder("compiled"))
    entry.write_bytes(entry.read_bytes()[:-1])
    assert new_run(b"third") == b"third"


def test_another_environment_has_its_own_products(new_run, monkeypatch):
    new_run(b"first")
    monkeypatch.setattr("sys.prefix", "/elsewhere")
    assert new_run(b"second") == b"second"


def test_a_cache_that_cannot_be_written_does_no_harm(new_run, tmp_path):
    (tmp_path / "kernvet").touch()
    assert (new_run(b"first"), new_run(b"second")) == (b"first", b"second")


def test_the_cache_stays_within_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "_MOST_BYTES", 300)
    for name in "abcd":
        disk_cache.write(tmp_path, name, bytes(100))
    assert len(disk_cache.entries(tmp_path)) == 2
