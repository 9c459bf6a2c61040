"""No call fails because another thread is importing a library."""

import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "mathops"

CALLS = """
import importlib.machinery, sys, types
import numpy as np, mathops
{setup}
for name in {libraries}:
    if name not in sys.modules:
        sys.modules[name] = module = types.ModuleType(name)
        module.__spec__ = importlib.machinery.ModuleSpec(name, None)
        module.__spec__._initializing = True
print(mathops.pdist(X), mathops.allclose(X, X), mathops.unique(X, axis=0).shape)
print(mathops.kneighbors(X, X, k=1, metric="cosine")[1].ravel())
print(mathops.pdist(X, lambda u, v: 7))
print(mathops.positive_negative_pair([1, 2], np.array([1, 2], object)).positive)
"""
COLUMNS = "{'a': [0, 3], 'b': [1.0, 5.0]}"


@pytest.mark.parametrize(
    "setup",
    [
        "X = [[0, 1], [3, 5]]",
        f"import polars; X = polars.DataFrame({COLUMNS})",
        f"import pandas; X = pandas.DataFrame({COLUMNS})",
    ],
    ids=["list", "polars", "pandas"],
)
def test_modules_that_are_listed_but_have_not_run(setup):
    libraries = [
        "astropy.units",
        "cupy",
        "cupyx.scipy.sparse",
        "numpy.ma",
        "pandas",
        "pint",
        "polars",
    ]
    libraries += ["pyarrow", "scipy", "scipy.sparse", "torch", "uuid"]
    code = CALLS.format(setup=setup, libraries=libraries)
    done = subprocess.run(
        [sys.executable, "-P", "-c", code], capture_output=True, text=True, check=False
    )
    assert done.stdout.splitlines() == ["[5.] True (2, 2)", "[0 1]", "[7.]", "1"], done.stderr


def test_one_module_looks_into_the_imported_ones():
    sources = [path for path in SOURCE.rglob("*") if path.suffix in (".py", ".pyx")]
    assert [path.name for path in sources if "sys.modules" in path.read_text()] == ["imports.py"]
