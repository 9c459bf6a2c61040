"""Runs every example in the docstrings, the README, the manual and examples/."""

import doctest
import importlib.util
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mathops
import mathops.sklearn
from mathops._distance.metrics import METRICS

ROOT = Path(__file__).parents[2]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
OPTIONAL = "dask", "numba", "rdkit"
MODULES = [mathops, mathops.sparse, mathops.sklearn]
if importlib.util.find_spec("dask"):
    MODULES.append(importlib.import_module("mathops.dask"))

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if callable(getattr(module, name))
}
PUBLIC |= {
    f"mathops.NeighborIndex.{name}": getattr(mathops.NeighborIndex, name)
    for name in ("kneighbors", "radius_neighbors")
}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("doc/*.rst")), *sorted(ROOT.glob("doc/guide/*.rst"))]


def run_examples(text, name):
    test = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    results = doctest.DocTestRunner(optionflags=FLAGS).run(test)
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring(name):
    run_examples(PUBLIC[name].__doc__, name)


def missing_imports(text):
    imported = re.findall(r"^>>> (?:import|from) (\w+)", text, re.MULTILINE)
    return [name for name in OPTIONAL if name in imported and not importlib.util.find_spec(name)]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if b">>>" in p.read_bytes()], ids=lambda p: p.name
)
def test_page(page, monkeypatch, tmp_path):
    """The sections that need a missing library are left out, which is reported as a skip."""
    sections = re.split(r"^(?=.+\n-{3,}$)", page.read_text("utf-8"), flags=re.MULTILINE)
    runnable = [section for section in sections if not missing_imports(section)]
    monkeypatch.chdir(tmp_path)
    run_examples("".join(runnable).replace("```", ""), page.name)
    if missing := missing_imports("".join(sections)):
        pytest.skip(f"passed but for the sections that need {', '.join(missing)}")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_example(script):
    pytest.importorskip("matplotlib")
    environment = os.environ | {"MPLBACKEND": "agg"}
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=240)


def test_reference_lists_every_public_name():
    listed = set(re.findall(r"^   ([\w.]+)$", (ROOT / "doc/api.rst").read_text(), re.MULTILINE))
    assert {f"mathops.{name}" for name in listed} >= set(PUBLIC)


def test_help_and_the_guide_name_every_metric():
    assert set(re.findall(r'"(\w+)"', mathops.pdist.__doc__)) >= METRICS.keys()
    page = (ROOT / "doc/guide/distances.rst").read_text("utf-8")
    table = page[page.index(".. _metrics:") : page.index(".. csv-table::")]
    assert set(re.findall(r"``(\w+)``", table)) >= METRICS.keys()


@pytest.mark.parametrize("name", PUBLIC)
def test_help_shows_a_short_signature(name):
    """Unless annotations are postponed, one ``ArrayLike`` expands to 400 characters."""
    signature = str(inspect.signature(PUBLIC[name]))
    assert len(signature) < 450
    assert "numpy._typing" not in signature
