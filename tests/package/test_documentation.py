"""Runs every example in the docstrings, the README, the manual and examples/."""

import doctest
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mathops
import mathops.sklearn

ROOT = Path(__file__).parents[2]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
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


@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in p.read_text()], ids=lambda p: p.name)
def test_page(page, monkeypatch, tmp_path):
    if "dask" in page.read_text() and page.suffix == ".rst":
        pytest.importorskip("dask")
    monkeypatch.chdir(tmp_path)
    run_examples(page.read_text().replace("```", ""), page.name)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_example(script):
    pytest.importorskip("matplotlib")
    environment = os.environ | {"MPLBACKEND": "agg"}
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=240)


def test_reference_lists_every_public_name():
    listed = set(re.findall(r"^   ([\w.]+)$", (ROOT / "doc/api.rst").read_text(), re.MULTILINE))
    assert {f"mathops.{name}" for name in listed} >= set(PUBLIC)
