"""Stored distances, and the paired ones that the searches are checked by, against the formulas."""

import ctypes

import draw
import numpy as np
import pytest
import reference
import scipy
from numpy.testing import assert_allclose, assert_array_equal

import mathops
from mathops._distance.cpu import tuning
from mathops._distance.metrics import METRICS


@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
def test_distances(is_sparse, target, fast_forms, monkeypatch, rng):
    monkeypatch.setattr(tuning, "FEWEST_HEAVY_ENTRIES", 0)
    for metric in METRICS:
        m, n, d = draw.size(rng, 1, 20), draw.size(rng, 1, 70), draw.size(rng, 1, 40)
        monkeypatch.setattr(tuning, "LARGE_WORK", draw.pick(rng, [0, 2**25]))
        case = draw.case(rng, m + n, d, metric, is_sparse=is_sparse)
        A, B = case.X[:m], case.X[m:]
        i, j = np.indices((m, n)).reshape(2, -1)
        exact, options = case.exact(A, B), case.options | {"workers": draw.workers(rng)}
        for found in [
            mathops.cdist(case.held(rng, A), case.held(rng, B), **options),
            mathops.rowdist(case.held(rng, A[i]), case.held(rng, B[j]), **options).reshape(m, n),
            mathops.squareform(mathops.pdist(case.held(rng, case.X), **options))[:m, m:],
        ]:
            reference.assert_accurate(found, exact, metric, **case.params)


def through_every_function(X, queries, labels, options):
    """Return exact results, and then those that may round. The distances must have no ties."""
    index = mathops.NeighborIndex(X, **options)
    distances = mathops.pdist(X, **options)
    edges = np.append(0, (np.sort(distances)[1::7] + np.sort(distances)[:-1:7]) / 2)
    near, among = mathops.kneighbors(X, k=3, **options), index.kneighbors(k=2, include_self=True)
    trees = [mathops.linkage(X, method, **options) for method in ("single", "complete", "average")]
    graph = mathops.radius_neighbors(X, radius=edges[2], **options)
    return [
        near[1],
        among[1],
        graph.indices,
        index.radius_neighbors(radius=edges[1]).indices,
        mathops.distance_histogram(X, bins=edges, **options),
        [tree[:, [0, 1, 3]] for tree in trees],
    ], [
        distances,
        mathops.cdist(queries, X, **options),
        mathops.rowdist(queries, queries[::-1], **options),
        index.kneighbors(queries, k=2)[0],
        near[0],
        graph.data,
        [tree[:, 2] for tree in trees],
        mathops.silhouette_samples(X, labels, **options),
    ]


def assert_same_results(found, right):
    for part, right_part in zip(found[0], right[0], strict=True):
        assert_array_equal(part, right_part)
    for part, right_part in zip(found[1], right[1], strict=True):
        assert_allclose(part, right_part, rtol=1e-12, atol=1e-13)


def by_table(matrix, n):
    """The same calls on row numbers, under a Python function that looks their distances up."""
    numbers = np.arange(len(matrix))[:, None]
    options = {"metric": lambda u, v: float(matrix[u[0], v[0]])}
    return through_every_function(numbers[:n], numbers[n:], np.arange(n) % 3, options)


def test_gower_on_frames(target, rng):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    n, m, d = draw.size(rng, 8, 25), draw.size(rng, 1, 9), draw.size(rng, 2, 9)
    kinds = ["number", *rng.choice(["number", "whole", "constant", "text", "bool"], d - 1)]
    X = rng.integers(0, [4 if kind != "bool" else 2 for kind in kinds], (n + m, d)) * 1.0
    X[:, np.equal(kinds, "constant")] = 7
    X[:, 0] = rng.standard_normal(n + m) * 10 ** rng.uniform(-100, 100)
    X[:, 1:][rng.random((n + m, d - 1)) < draw.pick(rng, [0, 0.3])] = np.nan
    X[:2] = np.nan_to_num(X[:2])  # a column of gaps alone would have no type
    X[n] = np.nan_to_num(X[n])
    spell = {"text": "id {}".format, "bool": bool, "whole": int}

    def frame(rows):
        columns = {
            f"c{place}": [None if np.isnan(x) else spell.get(kind, float)(x) for x in values]
            for place, (kind, values) in enumerate(zip(kinds, rows.T, strict=True))
        }
        texts = [name for name, kind in zip(columns, kinds, strict=True) if kind == "text"]
        return draw.pick(
            rng,
            [
                lambda: pl.DataFrame(columns),
                lambda: pl.DataFrame(columns).to_arrow(),
                lambda: pd.DataFrame(columns),
                lambda: pd.DataFrame(columns).astype(dict.fromkeys(texts, "category")),
                lambda: pl.DataFrame(columns).to_pandas(use_pyarrow_extension_array=True),
            ],
        )()

    ranges = np.nanmax(X, axis=0) - np.nanmin(X, axis=0)
    params = {"ranges": ranges, "w": rng.uniform(0.1, 3, d)}
    categorical = np.isin(kinds, ["text", "bool"])
    matrix = reference.cdist(X, X, "gower", categorical=categorical, **params)
    options = {"metric": "gower", **params}
    found = through_every_function(frame(X[:n]), frame(X[n:]), np.arange(n) % 3, options)
    assert_same_results(found, by_table(matrix, n))
    estimated = mathops.cdist(frame(X[n:]), frame(X[:n]), "gower", w=params["w"])
    reference.assert_accurate(estimated, matrix[n:, :n], "gower")


ROW = ctypes.POINTER(ctypes.c_double)


@ctypes.CFUNCTYPE(ctypes.c_double, ROW, ROW, ctypes.c_ssize_t, ctypes.c_void_p)
def root_gaps(u, v, width, _):
    return sum(abs(u[k] - v[k]) ** 0.5 for k in range(width))


def test_compiled_metric(target, rng):
    n, m, d = draw.size(rng, 8, 25), draw.size(rng, 1, 9), draw.size(rng, 2, 5)
    X = rng.standard_normal((n + m, d))
    X[:, 2:] *= rng.random((n + m, d - 2)) < 0.5
    hold = draw.pick(rng, [draw.dense, draw.sparse])
    queries = draw.dense(rng, X[n:]) if hold is draw.dense else scipy.sparse.csr_array(X[n:])
    options = {"metric": scipy.LowLevelCallable(root_gaps), "workers": draw.workers(rng)}
    found = through_every_function(hold(rng, X[:n]), queries, np.arange(n) % 3, options)
    assert_same_results(found, by_table(np.sqrt(np.abs(X[:, None] - X)).sum(axis=-1), n))
