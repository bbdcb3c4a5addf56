"""A pytest plugin that keeps one shard of the tests."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kernvet-shard", default="0/1", metavar="INDEX/COUNT")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """After `-k`, so that the first shard is empty only if all are. By name, since another plugin may shuffle them."""
    index, count = map(int, config.option.kernvet_shard.split("/"))
    mine = set(sorted({item.nodeid for item in items})[index::count])
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in mine])
    items[:] = [item for item in items if item.nodeid in mine]
