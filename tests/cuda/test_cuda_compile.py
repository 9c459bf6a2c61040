"""Compiles the kernels for an H100, which shows what the simulator hides. It needs no GPU.

The launches of some public calls are recorded, and compiled with the types they had.
"""

import os
import pickle
import re
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from reference import params_for

import mathops
from mathops._distance import metrics

METRICS = [name for name, metric in metrics.METRICS.items() if not metric.reads_tables]
TILE = "mathops._distance.cuda.tile"
CUDA = {"device": "cuda"}


def call_distances():
    """Reach each core, value, gap and redo in the tile, and each kind of them in a row."""
    X = np.float32([[1, 2], [0.5, 0]])
    for metric in METRICS:
        mathops.pdist(X, metric, **params_for(metric, np.random.default_rng(0), 2), **CUDA)
    for p in 0, 3, -np.inf:
        mathops.pdist(X, p=p, **CUDA)
    mathops.pdist(X, p=4, w=[1, 2], boxsize=5, **CUDA)
    mathops.pdist(X, w=[1, 2], boxsize=5, dtype=np.float64, **CUDA)
    mathops.pdist(X, "correlation", w=[1, 2], dtype=np.float64, **CUDA)
    mathops.pairwise_distance(X, X, **CUDA)
    mathops.rowdist(X, X, "braycurtis", w=[1, 2], **CUDA)
    mathops.rowdist(X, X, "mahalanobis", VI=np.eye(2), **CUDA)


def call_the_rest():
    from mathops._cuda import arrays
    from mathops._ranking.cuda import count_pairs
    from mathops._sparse_ops.cuda import entries

    x = np.float32([1, 2])
    mathops.allclose(x, x, **CUDA)
    mathops.isclose(np.float16(x)[:, np.newaxis], x, atol=np.ones(1), **CUDA)
    mathops.isclose(np.complex64(x), np.complex64(x), **CUDA)
    mathops.mismatch(np.uint64(x), 1, **CUDA)
    mathops.unique(x, equal_nan=False, **CUDA)
    row = sp.csr_array(np.float32([np.arange(1, 301)])).tocoo()
    row.resize(300, 300)
    for function in mathops.sparse.relu, mathops.sparse.softmax, mathops.sparse.log_softmax:
        function(row.tocsr(), **CUDA)
    rows = np.arange(count_pairs.LARGEST_SMALL_QUERY + 1)
    mathops.positive_negative_pair(np.float32(rows), rows, weight=rows, **CUDA)
    with arrays.working_for():
        parts = map(arrays.to_gpu, [x, np.int32([0, 1]), np.int32([0, 2])])
        matrix = dict(zip(["data", "indices", "indptr"], parts, strict=True))
        entries.ResidentEntries(types.SimpleNamespace(format="csr", shape=(1, 2), **matrix))


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Map each launch, as (module, name, options, types), to its PTX and assembler's report."""
    from mathops._cuda import compiler

    launches, launch = {}, compiler.Kernel.launch

    def record(kernel, blocks, stream, arguments):
        kinds = tuple(map(compiler.describe, arguments))
        launches[kernel.factory.__module__, kernel.factory.__name__, kernel.options, kinds] = None
        launch(kernel, blocks, stream, arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler.Kernel, "launch", record)
        call_distances()
        call_the_rest()
    folder = tmp_path_factory.mktemp("kernels")
    (folder / "launches").write_bytes(pickle.dumps(list(launches)))
    done = subprocess.run(
        [sys.executable, "-Werror", Path(__file__).with_name("compile_kernels.py"), folder],
        env={**os.environ, "NUMBA_ENABLE_CUDASIM": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return pickle.loads((folder / "compiled").read_bytes())


def test_every_kernel_compiles(compiled):
    root = Path(__file__).parents[2]
    written = {
        (".".join(path.relative_to(root).with_suffix("").parts), name)
        for path in root.glob("mathops/**/*.py")
        for name in re.findall(r"@kernel\ndef (\w+)", path.read_text())
    }
    assert {launch[:2] for launch in compiled} == written
    assert all(".target sm_90" in ptx for ptx, _ in compiled.values())


def test_every_core_and_value_compiles(compiled):
    from mathops._distance.cuda import cores, finish

    variants = [options[0] for _, name, options, _ in compiled if name == "all_pairs"]
    assert {variant.core for variant in variants} == set(cores._steps(np.float32))
    assert {variant.value for variant in variants} == set(finish._values(variants[0]))
    assert {variant.redo for variant in variants} == set(finish._REDOS)


def test_float32_kernels_have_no_float64_arithmetic(compiled):
    """Conversions are allowed, as of a tolerance. A kernel's first option names its type."""
    is_wide = {np.float32: [], np.float64: []}
    for (module, name, options, _), (ptx, _) in compiled.items():
        first = options[0] if options else None
        real = first.real if isinstance(first, tuple) else first
        if real in is_wide:
            found = re.findall(r"(?m)^\s*(?!cvt|ld|mov)\w+(?:\.\w+)*\.f64\b", ptx)
            assert real is np.float64 or not found, (module, name, options, found)
            is_wide[real].append(bool(found))
    assert len(is_wide[np.float32]) > len(METRICS)
    assert all(is_wide[np.float64])


def test_distance_kernels_keep_their_sums_in_registers(compiled):
    reports = {launch: report for launch, (_, report) in compiled.items() if launch[0] == TILE}
    assert len(reports) > len(METRICS)
    for launch, report in reports.items():
        sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", report)
        assert set(sizes) == {"0"}, (launch[1:3], report)
