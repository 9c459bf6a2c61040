"""Distances that the caller has already, and square matrices that may be such."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from memory import peak_bytes
from naive_linkage import METHODS
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn import metrics

from mathops import linkage, pdist, silhouette_samples, squareform
from mathops._cluster import matrices


def rows_in(y):
    return len(squareform(y)) if np.ndim(y) == 1 else np.shape(y)[0]


CALLS = {
    "single": lambda y, **options: linkage(y, "single", **options),
    "average": lambda y, **options: linkage(y, "average", **options),
    "ward": lambda y, **options: linkage(y, "ward", **options),
    "ordered": lambda y, **options: linkage(y, "complete", optimal_ordering=True, **options),
    "silhouette": lambda y, **options: silhouette_samples(y, np.arange(rows_in(y)) % 2, **options),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
GIVEN = {"metric": "precomputed"}
FORMS = {
    "array": np.asarray,
    "view": lambda D: D.view(D.dtype.newbyteorder("=")),  # NumPy converts it to another view
    "list": np.ndarray.tolist,
    "columns": np.asfortranarray,
    "strided": lambda D: D.repeat(2, axis=1)[:, ::2],
    "swapped": lambda D: D.astype(">f8"),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


@pytest.fixture
def square(rng):
    return squareform(pdist(rng.random((70, 3))))


@pytest.mark.parametrize("method", METHODS)
def test_linkage_is_scipys(square, monkeypatch, method):
    right, kept = hierarchy.linkage(squareform(square), method), square.copy()
    for y in square, squareform(square):
        assert_allclose(linkage(y, method, "precomputed"), right)
        assert_allclose(linkage(y.copy(), method, "precomputed", overwrite_y=True), right)
    monkeypatch.setattr(matrices, "ALWAYS_FITS", 0)
    monkeypatch.setattr(matrices, "total_memory", lambda: square.nbytes)
    assert_allclose(linkage(square, method, "precomputed"), right)
    assert_array_equal(square, kept)


@pytest.mark.parametrize("count", [3, 15, 16, 17, 33, 150])
@pytest.mark.parametrize("dtype", ["f4", "f8", "g", "i2"])
def test_silhouettes_are_scikit_learns(rng, eager_threads, count, dtype):
    y = (1000 * pdist(rng.random((count, 3)))).astype(dtype)
    labels = rng.permutation(np.append(rng.geometric(0.2, count - 3), [0, 0, 1]))
    scores = silhouette_samples(y, labels, workers=1, **GIVEN)
    assert scores.dtype == (float if dtype == "i2" else dtype)
    right = metrics.silhouette_samples(squareform(y).astype(float), labels, **GIVEN)
    assert_allclose(scores, right, atol=1e-7 if dtype == "f4" else 1e-14)
    assert_array_equal(silhouette_samples(squareform(y), labels, workers=3, **GIVEN), scores)


@every_call
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_upper_triangle_counts(rng, square, call, form):
    right = call(squareform(square), **GIVEN)
    assert_array_equal(call(form(square), **GIVEN), right)
    square += np.tril(rng.uniform(-1e-12, 1e-12, square.shape))
    kept = square.copy()
    assert_array_equal(call(form(square), **GIVEN), right)
    assert_array_equal(square, kept)


@every_call
@pytest.mark.parametrize("dtype, rounding", [("f4", 1e-5), ("f8", 1e-12)])
@pytest.mark.parametrize("form", [np.asarray, squareform])
def test_negative_rounding_is_zero(square, call, dtype, rounding, form):
    square = (1000 * square).astype(dtype)
    square[3, 68] = square[68, 3] = 0
    right = call(form(square), **GIVEN)
    square[3, 68] = square[68, 3] = -0.9 * rounding * square.max()
    y = form(square)
    assert_array_equal(call(y, **GIVEN), right)
    assert y.min() < 0
    square[3, 68] = square[68, 3] = -1.1 * rounding * square.max()
    with pytest.raises(ValueError, match=r"negative, .* between rows 3 and 68 .*clip\(0\)"):
        call(form(square), **GIVEN)
    assert_array_equal(call(form(square.clip(0)), **GIVEN), right)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("overwrite_y", [False, True])
def test_signs_of_a_vector_without_a_metric(method, overwrite_y):
    tree = linkage(np.array([0.5, 0.6, -2e-16]), method, overwrite_y=overwrite_y)
    assert_array_equal(tree, linkage([0.5, 0.6, 0], method))
    with pytest.raises(ValueError, match=r"negative, .* between rows 1 and 2"):
        linkage(np.array([0.5, 0.6, -1e-9]), method, overwrite_y=overwrite_y)


@pytest.mark.parametrize("method", ["single", "average"])
def test_function_that_rounds_below_zero(method):
    tree = linkage([[0], [0], [1]], method, lambda u, v: abs(u - v)[0] - 2e-16)
    assert hierarchy.is_valid_linkage(tree)


@every_call
@pytest.mark.parametrize("dtype, rounding", [("f4", 1e-5), ("f8", 1e-12)])
@pytest.mark.parametrize("order", "CF")
def test_asymmetry(square, call, dtype, rounding, order):
    for i, j in (0, 1), (15, 64), (68, 69):
        for gap in 1.1 * rounding * square.max(), np.nan:
            D = square.astype(dtype, order)
            D[j, i] += gap
            with pytest.raises(ValueError, match=rf"symmetric, but .\[{i}, {j}\].*checks=False"):
                call(D, **GIVEN)
    right = call(square.astype(dtype), **GIVEN)
    assert_array_equal(call(squareform(D, checks=False), **GIVEN), right)


@every_call
def test_other_refusals(square, call):
    with pytest.raises(ValueError, match=r"diagonal .* is 1.0. Turn similarities into distances"):
        call(np.exp(-square), **GIVEN)
    with pytest.raises(ValueError, match="square matrix or a condensed vector"):
        call(square[:, 1:], **GIVEN)
    with pytest.raises(TypeError, match="must be dense"):
        call(sp.csr_array(square), **GIVEN)
    with pytest.raises(TypeError, match="'p' does not apply"):
        call(square, p=1, **GIVEN)
    square[9, :9] = square[:9, 9] = np.nan
    for y in square, squareform(square):
        with pytest.raises(ValueError, match=r"finite.*the 69 distances from row 9, 9 are"):
            call(y, **GIVEN)


def test_distances_beyond_the_type_asked_for(square):
    huge, silhouette = square * 2.0**900, CALLS["silhouette"]
    for method in "single", "average":
        with pytest.raises(ValueError, match="overflows float32"):
            linkage(huge, method, dtype="f4", **GIVEN)
    right = silhouette(square, **GIVEN).astype("f4")
    assert_array_equal(silhouette(huge, dtype="f4", **GIVEN), right, strict=True)


@pytest.mark.parametrize("name", ["single", "silhouette"])
def test_no_copy(rng, name):
    square = squareform(pdist(rng.random((1500, 3))))
    labels = np.arange(1500) % 5
    for y in square, square.T, squareform(square):
        arguments = (linkage, y) if name == "single" else (silhouette_samples, y, labels)
        assert peak_bytes(lambda a=arguments: a[0](*a[1:], workers=2, **GIVEN)) < y.nbytes / 5


class TestWithoutMetric:
    @every_call
    @pytest.mark.parametrize("form", [*FORMS.values(), sp.csr_array, sp.coo_matrix, np.float16])
    def test_distances_are_refused(self, rng, square, call, form):
        for D in square[:3, :3], square + rng.uniform(-1e-7, 1e-7, square.shape):
            with pytest.raises(ValueError, match=r'metric="precomputed".*metric="euclidean"'):
                call(form(D.astype("f2").astype(float) if form is np.float16 else D))

    @every_call
    @pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
    def test_rows_are_taken(self, square, call, form):
        right = call(pdist(square), **GIVEN)
        assert_allclose(call(form(square), metric="euclidean"), right, atol=1e-12)
        for X in -square, square + np.eye(70), np.triu(square), 1e-12 * square[::-1]:
            assert_array_equal(call(form(X)), call(form(X), metric="euclidean"))

    def test_two_by_two_warns(self):
        with pytest.warns(hierarchy.ClusterWarning, match="precomputed") as caught:
            tree = linkage([[0, 3], [3, 0]])
        assert caught[0].filename == __file__
        assert_allclose(tree, linkage([[0, 3], [3, 0]], metric="euclidean"))
        assert linkage([[0, 3], [3, 0]], **GIVEN)[0, 2] == 3
