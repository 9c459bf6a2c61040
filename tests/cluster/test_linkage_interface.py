"""What linkage takes, refuses and allocates."""

import numpy as np
import pytest
import scipy.sparse as sp
from memory import peak_bytes
from naive_linkage import CENTRE_METHODS, METHODS, assert_greedy
from numpy.testing import assert_allclose, assert_array_equal
from reference import UNSIGNED
from scipy.cluster import hierarchy

from mathops import linkage, pdist
from mathops._cluster import centres


@pytest.mark.parametrize("metric", [*UNSIGNED, 3])
@pytest.mark.parametrize("method", ["single", "average"])
def test_every_metric_dense_and_sparse(rng, metric, method):
    X = rng.random((40, 2 if metric == "haversine" else 9))
    X[:, 1:] *= rng.random(X[:, 1:].shape) < 0.6
    distances = pdist(X, metric)
    for rows in [X] if metric == "gower" else [X, sp.csr_array(X)]:
        assert_greedy(linkage(rows, method, metric), method, X, distances, 1e-9)


@pytest.mark.parametrize("method", ["single", "complete"])
def test_function_is_called_once_for_each_pair(method):
    words, calls = np.array([["cart"], ["card"], ["word"], ["ward"]]), []

    def differences(u, v, scale):
        calls.append((u[0], v[0]))
        return scale * sum(a != b for a, b in zip(u[0], v[0], strict=True))

    assert linkage(words, method, differences, scale=2)[0].tolist() == [0, 1, 2, 2]
    pairs = zip(*words[np.triu_indices(4, 1), 0], strict=True)
    assert sorted(calls) == sorted(pairs)
    with pytest.raises(ZeroDivisionError):
        linkage(words, method, lambda u, v: 1 / 0)


@pytest.mark.parametrize("method", METHODS)
def test_condensed_in_any_layout_is_left_alone(rng, method):
    y = rng.permutation(45) + 100
    right = hierarchy.linkage(y, method)
    frozen = y.astype(float)
    frozen.flags.writeable = False
    for given in (y, y.tolist(), y.astype(">f8"), y.astype(float).repeat(2)[::2], frozen):
        assert_allclose(linkage(given, method, overwrite_y=True), right)
        assert_array_equal(given, y)
    for dtype in ("f2", "f4", "f8", "g"):
        given = y.astype(dtype)
        assert_allclose(linkage(given, method), right, rtol=1e-6)
        assert_array_equal(given, y)


@pytest.mark.parametrize("method", METHODS)
def test_rows_without_values(method):
    for X in (np.empty((5, 0)), sp.csr_array((3000, 7))):
        tree = linkage(X, method)
        assert hierarchy.is_valid_linkage(tree)
        assert not tree[:, 2].any()


@pytest.mark.parametrize("method", METHODS)
def test_progress_counts_every_pair(rng, progress_bars, method):
    X = rng.random((3100, 2))
    for y in (X, X[:99], pdist(X[:99])):
        linkage(y, method, progress=True)
    assert progress_bars == [(4803450, 4803450), (4851, 4851), (4851, 4851)]


class TestRefusals:
    @pytest.mark.parametrize(
        "y, options, error, message",
        [
            ([1, 2, 3], {"method": "mean"}, ValueError, "Invalid method: 'mean'.*average"),
            ([], {}, ValueError, "two rows or more"),
            ([[1, 2]], {}, ValueError, "two rows or more"),
            ([1, 2], {}, ValueError, "binomial coefficient.*reshape"),
            (3, {}, ValueError, "1 or 2 dimensional"),
            (np.ones((2, 2, 2)), {}, ValueError, "1 or 2 dimensional"),
            (["a", "b", "c"], {}, TypeError, "y must hold real numbers"),
            ([1, 2, 3], {"w": [1]}, TypeError, "'w' does not apply"),
            ([1, 2, 3], {"workers": 0}, ValueError, "workers"),
            ([1, 2, 3], {"device": "cuda"}, ValueError, "no GPU path"),
            ([0, 0, -1], {"method": "centroid"}, ValueError, "negative"),
            ([[-8e307], [-7e307], [7e307], [8e307]], {"method": "ward"}, ValueError, "finite"),
        ],
    )
    def test_arguments(self, y, options, error, message):
        with pytest.raises(error, match=message):
            linkage(y, **options)

    @pytest.mark.parametrize("method", CENTRE_METHODS)
    @pytest.mark.parametrize(
        "options",
        [{"metric": m} for m in ("cosine", "sqeuclidean", "seuclidean", "nan_euclidean", 3, max)]
        + [{"boxsize": 1}],
    )
    def test_centres_need_euclidean_rows(self, rng, method, options):
        with pytest.raises(ValueError, match="requires the distance metric to be Euclidean"):
            linkage(rng.random((5, 2)), method, **options)

    @pytest.mark.parametrize("method", METHODS)
    @pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
    def test_distance_that_is_not_finite_names_its_rows(self, rng, monkeypatch, method, value):
        y = rng.random(300 * 299 // 2)
        y[299 + 298 + 7] = value
        for overwrite_y in (False, True):
            with pytest.raises(ValueError, match=f"finite.*rows 2 and 10 is {value}"):
                linkage(y, method, overwrite_y=overwrite_y)
        X = rng.random((600, 3))
        X[123, 1] = value
        monkeypatch.setattr(centres, "SMALL_MATRIX", 0)
        for rows in (X, sp.csr_array(np.pad(X, [(0, 0), (0, 90)]))):
            with pytest.raises(ValueError, match=r"finite, but row 123 has .* in column 1"):
                linkage(rows, method)

    def test_function_that_gives_nan(self):
        with pytest.raises(ValueError, match="rows 1 and 2 is nan"):
            linkage([[0], [1], [2]], metric=lambda u, v: np.nan if u[0] else 1)

    def test_matrix_that_cannot_fit(self):
        with pytest.raises(MemoryError, match=r"36,000\.0 GB.*single, ward, centroid and median"):
            linkage(np.broadcast_to(1.0, (3_000_000, 2)), "average")


class TestMemory:
    @pytest.mark.parametrize("method", ["single", *CENTRE_METHODS])
    def test_linear_from_rows(self, rng, method):
        n = 3000
        for X in (rng.random((n, 16)), sp.random_array((n, 500), density=0.02, rng=rng)):
            assert peak_bytes(lambda X=X: linkage(X, method, workers=2)) < n * n * 8 / 10

    @pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
    def test_a_square_at_most(self, rng, dtype):
        n = 1500
        X = rng.integers(0, 1000, (n, 3)).astype(dtype)
        y, limit = pdist(X).astype(dtype), 1.15 * n * n * (4 if dtype == "f4" else 8)
        assert peak_bytes(lambda: linkage(X, "average", workers=1)) < limit
        assert peak_bytes(lambda: linkage(y, "average", workers=1)) < limit

    @pytest.mark.parametrize("method", METHODS)
    def test_none_in_the_callers_vector(self, rng, method):
        y = pdist(rng.random((1500, 3)))
        assert peak_bytes(lambda: linkage(y, method, overwrite_y=True)) < y.nbytes / 5
