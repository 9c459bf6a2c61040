"""Imports go down only."""

import graphlib
import importlib.util
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "mathops"
FILES = sorted(path for path in SOURCE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd"))
PUBLIC = {
    "_close",
    "_condensed",
    "_config",
    "_distance",
    "_neighbors",
    "_ranking",
    "_unique",
    "sparse",
}
IMPORT = re.compile(r"^ *(?:from ([\w.]+) c?import (\([^)]*\)|.+)|c?import ([\w.]+))", re.MULTILINE)


def module_of(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


def imports_of(path):
    """Name every module that a file imports, at any depth of its code."""
    package = ".".join(path.parent.relative_to(SOURCE.parent).parts)
    found = set()
    for origin, names, whole in IMPORT.findall(path.read_text()):
        base = whole or importlib.util.resolve_name(origin, package)
        for name in re.findall(r"\w+", names) or [""]:
            found.add(f"{base}.{name}" if f"{base}.{name}" in MODULES else base)
    return found - {module_of(path)}


MODULES = {module_of(path) for path in FILES}
GRAPH = {module: set() for module in MODULES}
for path in FILES:
    GRAPH[module_of(path)] |= imports_of(path)


def part_of(module):
    return module.split(".")[1] if module.startswith("mathops.") else None


@pytest.mark.parametrize("module", sorted(MODULES))
def test_layers(module):
    part, used = part_of(module), {part_of(name) for name in GRAPH[module]}
    if part != "dask":
        assert "dask" not in used
    if part not in (None, "dask", *PUBLIC):  # shared modules may group keys with `unique`
        assert not used & (PUBLIC - {"_unique"})
    if part in ("_cpu", "_cuda"):
        assert not used & ({"_cpu", "_cuda", "_unique"} - {part})


def test_no_cycles():
    order = list(graphlib.TopologicalSorter(GRAPH).static_order())
    assert order.index("mathops._distance.cpu.engine") < order.index("mathops._distance.api")


def test_one_module_imports_numba():
    users = [m for m, used in GRAPH.items() if any(name.split(".")[0] == "numba" for name in used)]
    assert len(users) == 1
