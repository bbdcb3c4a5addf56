import ast
import graphlib
import re
from pathlib import Path

import pytest

import kernvet

PACKAGE = Path(kernvet.__file__).parent
ARCHITECTURE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
LAYERS = re.findall(r"^\| `(\w+)/` \|", ARCHITECTURE, re.M)


def imported_by(folder):
    for path in (PACKAGE / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)


def test_the_architecture_page_lists_every_package():
    assert sorted(LAYERS) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_those_listed_before_it(layer):
    forbidden = LAYERS[LAYERS.index(layer) + 1 :] + {"hlo": ["ptx"]}.get(layer, [])
    prefixes = tuple(f"kernvet.{name}." for name in forbidden) + (("z3.",) if layer != "prove" else ())
    assert [(path.name, name) for path, name in imported_by(layer) if f"{name}.".startswith(prefixes)] == []


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = {module_of(path): set() for path in PACKAGE.rglob("*.py")}
    for path, name in imported_by("."):
        graph[module_of(path)].add(name if name in graph else name.rpartition(".")[0])
    graphlib.TopologicalSorter(graph).prepare()  # Its CycleError names the files.
