"""Compiles the kernels for an H100, which shows what the simulator hides. It needs no GPU.

The launches of some public calls are recorded, and another process compiles them with the types
they had. This one then finds them in the cache on disk.
"""

import os
import pickle
import re
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from reference import params_for

import mathops
from mathops._distance import metrics

METRICS = [name for name, metric in metrics.METRICS.items() if metric.has_gpu_path]
HOT = "mathops._distance.cuda.tile", "mathops._neighbors.cuda.selection"
HOT += "mathops._distance.cuda.dot_tile", "mathops._neighbors.cuda.screen"
CUDA = {"device": "cuda"}
CACHE_HOMES = "XDG_CACHE_HOME", "LOCALAPPDATA"


def call_distances():
    """Reach each core, value, gap and redo in the tile, and each kind of them in a row."""
    X = np.float32([[1, 2], [0.5, 0]])
    for metric in METRICS:
        mathops.pdist(X, metric, **params_for(metric, np.random.default_rng(0), 2), **CUDA)
    for p in 0, 3, -np.inf:
        mathops.pdist(X, p=p, **CUDA)
    mathops.pdist(X, p=4, w=[1, 2], boxsize=5, **CUDA)
    mathops.pdist(X, w=[1, 2], boxsize=5, dtype=np.float64, **CUDA)
    mathops.pdist(X, "correlation", w=[1, 2], **CUDA)
    mathops.pdist(X, "negative_dot", w=[1, 2], **CUDA)
    mathops.pairwise_distance(X, X, **CUDA)
    mathops.rowdist(X, X, "braycurtis", w=[1, 2], **CUDA)
    mathops.rowdist(X, X, "mahalanobis", VI=np.eye(2), **CUDA)


def call_the_dot_tile(patch):
    for name in "FEWEST_COLUMNS", "FEWEST_ROWS", "FEWEST_STEPS", "MOST_REDONE":
        patch.setattr(f"mathops._distance.cuda.dot_form.{name}", 1)
    patch.setattr("mathops._neighbors.cuda.screen.CANDIDATES_PER_NEIGHBOR", 1)
    patch.setattr("mathops._neighbors.cuda.run.FEWEST_UNSCREENED", 1)
    X = np.float32([[1, 2], [0.5, 0], [3, 1]])
    mathops.pdist(X, **CUDA)
    mathops.kneighbors(X, k=1, **CUDA)


def call_the_rest():
    from mathops._cuda import arrays, callers, compiler
    from mathops._ranking.cuda import count_pairs
    from mathops._sparse_ops.cuda import entries

    x = np.float32([1, 2])
    points = np.zeros((4 * compiler.THREADS + 1, 1))
    mathops.kneighbors(np.float32(points[:2]), k=1, **CUDA)
    # The largest buffer, with the weighted tile that is compiled in any case.
    mathops.kneighbors(points[:1], points, k=len(points) - 1, w=[2], boxsize=5, **CUDA)
    mathops.allclose(x, x, **CUDA)
    mathops.isclose(np.float16(x)[:, np.newaxis], x, atol=np.ones(1), **CUDA)
    mathops.isclose(np.complex64(x), 1j, **CUDA)
    mathops.mismatch(np.uint64(x), 1, **CUDA)
    mathops.unique(x, equal_nan=False, **CUDA)
    row = sp.csr_array(np.float32([np.arange(1, 301)])).tocoo()
    row.resize(300, 300)
    for function in mathops.sparse.relu, mathops.sparse.softmax, mathops.sparse.log_softmax:
        function(row.tocsr(), **CUDA)
    rows = np.arange(count_pairs.LARGEST_SMALL_QUERY + 1)
    mathops.positive_negative_pair(np.float32(rows), rows, weight=rows, **CUDA)
    with callers.working_for():
        parts = map(arrays.to_gpu, [x, np.int32([0, 1]), np.int32([0, 2])])
        matrix = dict(zip(["data", "indices", "indptr"], parts, strict=True))
        entries.ResidentEntries(types.SimpleNamespace(format="csr", shape=(1, 2), **matrix))


@pytest.fixture(scope="module")
def launches():
    """Map each launch, as (module, name, options, types), to its arguments."""
    from mathops._cuda.kernels import Kernel, kinds_of

    found, launch = {}, Kernel.__call__

    def record(kernel, blocks, *arguments):
        name = kernel.factory.__module__, kernel.factory.__name__
        found[*name, kernel.options, kinds_of(arguments)] = arguments
        launch(kernel, blocks, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "__call__", record)
        call_distances()
        call_the_rest()
        call_the_dot_tile(patch)
    return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture(scope="module")
def compiled(launches, folder):
    """Map each launch to its PTX and the assembler's report."""
    (folder / "launches").write_bytes(pickle.dumps(list(launches)))
    done = subprocess.run(
        [sys.executable, "-Werror", Path(__file__).with_name("compile_kernels.py"), folder],
        env=os.environ | dict.fromkeys(CACHE_HOMES, str(folder)) | {"NUMBA_ENABLE_CUDASIM": "0"},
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


def test_distances_and_their_selection_spill_no_register(compiled):
    reports = {launch: report for launch, (_, report) in compiled.items() if launch[0] in HOT}
    assert len(reports) > len(METRICS)
    for launch, report in reports.items():
        sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", report)
        assert set(sizes) == {"0"}, (launch[1:3], report)


@pytest.mark.parametrize("name", ["guarded_pairs", "_list_hits"])
def test_the_dot_tile_takes_few_instructions(compiled, folder, name):
    import instructions

    from mathops._cuda import binaries

    if instructions.DISASSEMBLER is None:
        pytest.skip("needs nvdisasm, which `make test-cuda` installs")
    (ptx,) = [ptx for launch, (ptx, _) in compiled.items() if launch[1] == name]
    cubin, sizes = binaries.assemble(ptx, 90)[0], pickle.loads((folder / "sizes").read_bytes())
    assert 1 < instructions.per_pair_and_column(cubin, *sizes) <= 1.5


def test_a_second_process_launches_from_the_cache(launches, compiled, folder, monkeypatch):
    """A mock stands in for CuPy, and is given the parameters that the compiled code declares."""
    from mathops._cuda import compiler, kernels

    for variable in CACHE_HOMES:
        monkeypatch.setenv(variable, str(folder))
    monkeypatch.setattr(compiler, "SIMULATED", False)
    monkeypatch.setattr(compiler, "to_ptx", mock.Mock(side_effect=AssertionError("not cached")))
    for launch, (ptx, _) in compiled.items():
        monkeypatch.setattr(kernels, "xp", xp := mock.Mock())
        xp.cuda.Device().compute_capability = "90"
        module, name, options, _ = launch
        kernel = getattr(sys.modules[module], name).__wrapped__(*options)  # a new one
        for _ in range(2):
            kernel(1, *launches[launch])

        loaded = xp.cuda.Module()
        loaded.load.assert_called_once()
        (cubin,), (entry,) = loaded.load.call_args.args, loaded.get_function.call_args.args
        assert cubin.startswith(b"\x7fELF")
        assert f".text.{entry}\0".encode() in cubin
        given = loaded.get_function.return_value.call_args.args[2]
        declared = re.findall(rf"\.param \.[a-z](\d+) .*{entry}_param_\d+", ptx)
        sizes = [x.itemsize if isinstance(x, np.generic) else 8 for x in given]
        assert sizes == [int(bits) // 8 for bits in declared], launch
