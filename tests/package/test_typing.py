"""What mypy infers in a user's code."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import mathops

single: NDArray[np.float32] = np.ones((3, 2), np.float32)
codes: NDArray[np.int16] = np.ones((3, 2), np.int16)

assert_type(mathops.pdist(single), NDArray[np.float32])
assert_type(mathops.pdist(codes, "cosine", w=[1, 2]), NDArray[np.float64])
assert_type(mathops.pdist(single, dtype=np.float64), NDArray[np.float64])
assert_type(mathops.pdist([[1.0], [2.0]]), NDArray[np.floating[Any]])
assert_type(mathops.cdist(single, single, p=3), NDArray[np.float32])
assert_type(mathops.unique(codes), NDArray[np.int16])
values, counts = mathops.unique(codes, return_counts=True)
assert_type(values, NDArray[np.int16])
assert_type(mathops.allclose(single, codes), bool)
"""


def test_results_are_inferred(tmp_path):
    pytest.importorskip("mypy")
    # mypy cannot follow an editable install, so it gets a copy of the sources.
    source = Path(__file__).parents[2] / "mathops"
    shutil.copytree(source, tmp_path / "mathops", copy_function=shutil.copyfile)  # for Wine 8
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
