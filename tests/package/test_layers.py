"""Imports go down only: between folders by their tiers, and inside a family by its stages."""

import collections
import graphlib
import importlib.util
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "mathops"

# The folders and modules at the top of the package. Each imports only those of lower tiers.
TIERS = [
    ["_simd"],
    ["_base"],
    ["_grouping", "_cuda"],
    ["_sparse_input"],
    ["_distance", "_close", "_unique", "_ranking", "_sparse_ops"],
    ["_pairs"],
    ["_neighbors"],
    ["_cluster"],
    ["_statistics"],
    ["__init__", "_config", "_pair_counts", "sparse", "sklearn", "dask"],
]
TIER_OF = {part: tier for tier, parts in enumerate(TIERS) for part in parts}
# All that may be imported within the top tier. Nothing imports an optional dependency's module.
TOP_IMPORTS = {"__init__": {"_config", "sparse"}, "dask": {"__init__"}, "sklearn": {"__init__"}}

BACK_ENDS = "cpu", "cuda"
# A folder's modules can be listed on one screen, and a terminal opens with so many lines.
MOST_MODULES = 24  # a header, .pxd or .pyi counts with the source of its name

IMPORT = re.compile(r"^ *(?:from ([\w.]+) c?import (\([^)]*\)|.+)|c?import ([\w.]+))", re.MULTILINE)
SOURCES = sorted(
    p for p in SOURCE.rglob("*") if p.suffix in (".py", ".pyx", ".pxd", ".cpp", ".hpp")
)
FILES = [path for path in SOURCES if path.suffix in (".py", ".pyx", ".pxd")]


def module_of(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


def imports_of(path):
    """Name every module that a file imports, at any depth of its code."""
    package = ".".join(path.parent.relative_to(SOURCE.parent).parts)
    found = set()
    for origin, names, whole in IMPORT.findall(path.read_text()):
        base = whole or importlib.util.resolve_name(origin, package)
        for name in re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names)) or [""]:
            found.add(f"{base}.{name}" if f"{base}.{name}" in MODULES else base)
    return found - {module_of(path)}


MODULES = {module_of(path) for path in FILES}
GRAPH = {module: set() for module in MODULES}
for path in FILES:
    GRAPH[module_of(path)] |= imports_of(path)
EDGES = sorted((a, b) for a, used in GRAPH.items() for b in used if b.split(".")[0] == "mathops")


def place_of(module):
    """Return a module's part of the package, and its folder or name within that."""
    names = [*module.split(".")[1:], "__init__", "__init__"]
    return names[0], names[1]


def test_every_part_has_a_tier():
    parts = {path.relative_to(SOURCE).parts[0].partition(".")[0] for path in SOURCES}
    assert parts - TIER_OF.keys() == set()


def test_imports_go_to_lower_tiers():
    def is_allowed(importer, imported):
        is_lower = TIER_OF[imported] < TIER_OF[importer]
        return is_lower or imported == importer or imported in TOP_IMPORTS.get(importer, ())

    assert [(a, b) for a, b in EDGES if not is_allowed(place_of(a)[0], place_of(b)[0])] == []


def test_back_ends_import_neither_each_other_nor_their_front():
    def is_allowed(importer, imported):
        (family, stage), (other_family, other_stage) = place_of(importer), place_of(imported)
        if stage == "cpu" and other_family == "_cuda":
            return False
        if stage in BACK_ENDS and other_stage in BACK_ENDS:
            return stage == other_stage
        above = {"run": ["api"], "cpu": ["api", "run"], "cuda": ["api", "run"]}
        return family != other_family or other_stage not in above.get(stage, ())

    assert [edge for edge in EDGES if not is_allowed(*edge)] == []


def test_the_gpu_does_without_the_engine_for_near_pairs():
    on_gpu = [(a, b) for a, b in EDGES if {"cuda", "_cuda"} & set(a.split("."))]
    assert on_gpu
    assert [(a, b) for a, b in on_gpu if place_of(b)[0] == "_pairs"] == []


def cycle_in(graph):
    """Return the members of one cycle, or an empty set."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def among_siblings(edges):
    """Make each import one between two entries of the nearest folder that holds both its ends.

    A subfolder so counts as a whole, and the modules beside it one by one: they may stand above
    it, as a chooser does, or below it, as an interface does, but none may do both.
    """
    graph = collections.defaultdict(set)
    for edge in edges:
        a, b = ([*module.split("."), "__init__"] for module in edge)
        depth = next(at for at, name in enumerate(a, 1) if name != b[at - 1])
        graph[".".join(a[:depth])].add(".".join(b[:depth]))
    return graph


def test_no_cycles_among_modules():
    assert cycle_in(GRAPH) == set()


def test_no_cycles_among_folders():
    assert cycle_in(among_siblings(EDGES)) == set()


@pytest.mark.parametrize(
    "imports, cycle",
    [
        ("cpu.choose>tree.search tree.search>cpu.scoring", {"cpu", "tree"}),
        ("a.x>b.deep.x b.y>c c.z>a.y", {"a", "b", "c"}),
        ("tree.search>costs costs>tree.sizes", {"tree", "costs"}),
        ("choose>tree.search tree.search>costs choose>costs", set()),
    ],
)
def test_a_cycle_of_folders_is_seen_where_the_modules_have_none(imports, cycle):
    edges = [pair.split(">") for pair in imports.split()]
    assert cycle_in({a: [b for other, b in edges if other == a] for a, _ in edges}) == set()
    assert cycle_in(among_siblings(edges)) == cycle


def test_folders_are_small():
    modules = {path.parent / path.stem.removesuffix("_api") for path in SOURCES}
    counts = collections.Counter(path.parent for path in modules if path.name != "__init__")
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}


def test_one_module_imports_numba():
    users = [m for m, used in GRAPH.items() if any(name.split(".")[0] == "numba" for name in used)]
    assert users == ["mathops._cuda.compiler"]
