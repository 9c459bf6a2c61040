import functools

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from memory import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from ways import PRODUCERS

from mathops import cdist, kernel_sums
from mathops._distance.metrics import METRICS
from mathops._statistics import sums

NEEDS_LONG_DOUBLE = pytest.mark.skipif(
    np.dtype("g").itemsize == 8, reason="the reference's terms underflow before they are weighted"
)
KERNELS = {
    "gaussian": lambda t: np.exp(-t * t / 2),
    "exponential": lambda t: np.exp(-t),
    "linear": lambda t: t,
}
WAYS = PRODUCERS | {"all pairs": sums.AllPairs}


@pytest.fixture
def by(monkeypatch):
    """Return a function that names the way of all later sums."""

    def use(way):
        summing = functools.partial(sums.sum_kernel, producers=[WAYS[way]])
        monkeypatch.setattr("mathops._statistics.api.sum_kernel", summing)
        monkeypatch.setattr("mathops._statistics.duplicates.FEWEST_PAIRS", np.inf)

    return use


@pytest.fixture(params=["all pairs", "tree"])
def way(request, by):
    by(request.param)


@np.errstate(all="ignore")
def check(A, B=None, *, kernel="gaussian", bandwidth=1.0, weights=None, **params):
    """Hold the sums to the documented bound, and to the same bits on more threads."""
    options = {"kernel": kernel, "bandwidth": bandwidth, "weights": weights, **params}
    found = kernel_sums(A, B, workers=1, **options)
    assert_array_equal(kernel_sums(A, B, workers=3, **options), found, strict=True)

    dense = [x.toarray() if sp.issparse(x) else x for x in (A, A if B is None else B)]
    exact = reference.cdist(*dense, **params)
    off = np.nan_to_num(reference.error_bound(exact, A.dtype, **params), posinf=0)
    terms, moved = (KERNELS[kernel](np.maximum(d, 0) / bandwidth) for d in (exact, exact - off))
    if B is None:
        np.fill_diagonal(terms, 0)
        np.fill_diagonal(moved, 0)
    weights = np.ones(terms.shape[1]) if weights is None else weights
    expected = terms @ weights
    bound = (abs(moved - terms) + reference.TOLERANCE[A.dtype] * terms) @ abs(weights)
    assert (found.dtype, found.shape) == (np.float64, expected.shape)
    is_right = abs(found - expected) <= np.maximum(bound, np.finfo(float).tiny * (bound < 1e-320))
    is_right |= (found == expected.astype(float)) | (np.isnan(found) & np.isnan(expected))
    assert is_right.all(), (found[~is_right][:3], expected[~is_right][:3])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_is_the_formula(rng, way, target, eager_threads, kernel, dtype):
    A, B = np.split(rng.random((1200, 2)).astype(dtype), [51])
    options = {"kernel": kernel, "bandwidth": 0.01}
    check(A, B, weights=rng.standard_normal((len(B), 3)), **options)
    check(B[:139], weights=rng.standard_normal(139), **options)


@pytest.mark.parametrize("count", [2, 9, 128, 129, 300, 400, 600])
def test_each_pair_of_one_set_counts_once_for_both_rows(rng, eager_threads, count):
    X, weights = rng.integers(0, 99, (count, 2)), rng.integers(-9, 9, (count, 2))
    found = kernel_sums(X, kernel="linear", metric="cityblock", weights=weights, workers=3)
    assert_array_equal(found, abs(X[:, None] - X).sum(axis=2) @ weights)


@pytest.mark.parametrize("metric", [name for name in METRICS if not METRICS[name].is_signed])
def test_every_metric_dense_and_sparse(rng, metric):
    X = reference.rows_for(metric, rng, 60, 20)
    params = reference.params_for(metric, rng, X.shape[1], weighted=True)
    for rows in [X] if metric == "gower" else [X, sp.csr_array(X)]:
        check(rows, metric=metric, **params)
        check(rows[:7], rows, metric=metric, kernel="linear", **params)


@pytest.mark.parametrize(
    "params",
    [
        {"boxsize": 1},
        {"metric": "minkowski", "p": 3, "w": [1, 4]},
        {"metric": "seuclidean", "V": [1, 4]},
        {"metric": "sqeuclidean"},
        {"metric": "haversine"},
        {"metric": "cosine"},
        {"metric": "mahalanobis", "VI": np.array([[1, 0.5], [0.5, 1]])},
    ],
    ids=str,
)
def test_metrics_that_have_a_tree(rng, way, eager_threads, params):
    check(rng.random((300, 2)), bandwidth=0.01, **params)


@pytest.mark.parametrize("name", ["brute force", "screen", "inverted index", "bit slices"])
def test_the_other_producers(rng, by, eager_threads, name):
    by(name)
    X = (rng.random((200, 80)) < 0.05).astype("f4")
    X[:9] = X[9:18]
    metric, bandwidth = ("jaccard", 0.04) if name == "bit slices" else ("euclidean", 0.2)
    rows = sp.csr_array(X) if name == "inverted index" else X
    check(rows, metric=metric, bandwidth=bandwidth, weights=rng.standard_normal((200, 2)))
    check(rows[:30], rows, metric=metric, bandwidth=bandwidth)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bandwidth", [1e-3, 0.3, 30])
def test_the_dot_form_among_close_pairs(rng, fast_forms, bandwidth, dtype):
    X = rng.standard_normal((4, 40))[rng.integers(4, size=150)] + rng.normal(0, 1e-4, (150, 40))
    check(X.astype(dtype), bandwidth=bandwidth)
    assert "overlap of dot" in fast_forms


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kernel, last", [("gaussian", 45), ("exponential", 1200)])
@pytest.mark.parametrize("scale", [1, 1e-200, pytest.param(1e200, marks=NEEDS_LONG_DOUBLE)])
def test_far_queries_keep_their_digits(rng, way, kernel, last, scale, dtype):
    A, B = np.linspace(0, last, 90, dtype=dtype)[:, None], -9 * rng.random((200, 1)).astype(dtype)
    check(A, B, kernel=kernel, weights=scale * rng.random(200))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "scale, dtype", [(1e-30, "f4"), (1e30, "f4"), (1e-290, "f8"), (1e306, "f8")]
)
def test_any_scale(rng, way, kernel, scale, dtype):
    check((rng.random((300, 2)) * scale).astype(dtype), kernel=kernel, bandwidth=scale / 50)


@pytest.mark.parametrize(
    "kind",
    [
        *["one-hot", "mask", "lopsided mask", "one", "zeros", "wide", "cancelling"],
        pytest.param("widest", marks=NEEDS_LONG_DOUBLE),
    ],
)
def test_uneven_weights(rng, way, eager_threads, kind):
    X, places = rng.random((300, 1)), np.arange(300)
    weights = {
        "one-hot": np.eye(3)[(3 * X[:, 0]).astype(int)],
        "mask": X[:, 0] > 0.5,
        "one": places == 7,
        "lopsided mask": np.where(X[:, 0] > 0.5, 1, 1e-60) * (places % 3 > 0),
        "zeros": np.zeros((300, 2)),
        "wide": 10 ** rng.uniform(-30, 30, (300, 2)),
        "widest": np.where(places == 7, 1e270, 1e-100),
        "cancelling": np.c_[(-1.0) ** places, -np.ones(300), np.zeros(300)],
    }[kind]
    check(X, bandwidth=0.004, weights=weights * 1.0)


def test_one_set_leaves_out_a_row_but_not_its_copies(way):
    assert kernel_sums([[0], [0], [0], [100]]).tolist() == [2, 2, 2, 0]
    assert_allclose(kernel_sums([[0], [20]]), np.exp(-200), 1e-12)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_odd_rows(rng, way, value, kernel):
    A, B = rng.random((2, 100, 2))
    A[[0, 50], 0] = value
    for sets in (A, B), (B, A), (A, A), (A,), (A[1:],), (A[:1], B):
        check(*sets, kernel=kernel, bandwidth=0.01, weights=np.arange(len(sets[-1])) % 7 + 0.0)


def test_infinities_that_do_not_meet(rng, way):
    X = rng.random((100, 2))
    X[0, 0], X[1, 0], X[2:4, 1] = np.inf, -np.inf, np.inf
    assert np.flatnonzero(np.isnan(kernel_sums(X, bandwidth=0.01))).tolist() == [2, 3]


def test_pairs_of_empty_rows_are_not_skipped(rng, by):
    by("brute force")
    X = (rng.random((99, 30)) < 0.3).astype(float)
    X[[3, 40]] = 0
    assert np.isnan(kernel_sums(X, metric="dice", bandwidth=0.01)).sum() == 2
    check(X, metric="dice", bandwidth=0.01)


def test_rows_that_are_set_aside(rng, by):
    X = rng.random((2500, 12))
    X[::3], X[1::50] = X[0], 1e9
    expected = kernel_sums(X, bandwidth=0.03)
    by("screen")
    assert_allclose(kernel_sums(X, bandwidth=0.03), expected, 1e-10)


def test_a_function_may_be_asymmetric_and_never_gets_a_row_twice():
    def uphill(u, v):
        assert u != v
        return v[0] - u[0] / 2

    assert kernel_sums([[0], [2], [6]], kernel="linear", metric=uphill).tolist() == [8, 4, -4]


def test_a_function_may_be_negative(target):
    values = np.array([-1e300, -5000, -600, -1, 0, 700, np.nan])
    found = kernel_sums(values[:, None], [[0]], kernel="exponential", metric=lambda u, v: u[0])
    with np.errstate(over="ignore"):
        assert_allclose(found, np.exp(-values), 1e-13)


@pytest.mark.parametrize("dtype", ["f2", "i1", "g"])
def test_other_types(rng, dtype):
    X = rng.integers(0, 120, (150, 5))
    expected = np.exp(-cdist(X[:9], X) / 20).sum(axis=1)
    found = kernel_sums(X[:9].astype(dtype), X.astype(dtype), kernel="exponential", bandwidth=20)
    assert_allclose(found, expected, 1e-5 if dtype == "f2" else 1e-13, strict=True)


def test_a_long_sum_keeps_its_digits():
    weights = np.full(2 * 10**6, 0.1)
    found = kernel_sums([[0]], np.zeros((len(weights), 1)), weights=weights)
    assert_allclose(found, 2e5, 1e-14)


def test_pairs_are_skipped_where_few_count(rng, chosen):
    X = rng.random((10_000, 2))
    kernel_sums(X, bandwidth=0.3)
    assert chosen == ["AllPairs"]
    kernel_sums(X, bandwidth=0.001)
    assert chosen[-1] == "KdTree"


@pytest.mark.parametrize("kind", ["infinite queries", "fill values", "classes"])
def test_dirty_data_and_classes_need_no_pass_over_all_pairs(rng, monkeypatch, kind):
    A, B = rng.random((2, 20_000, 2))
    weights = np.c_[np.eye(4)[rng.integers(4, size=len(B))], np.zeros(len(B))]
    if kind != "classes":
        A[::3], weights = np.inf if kind == "infinite queries" else 1e30, weights[:, :1]
    monkeypatch.delattr(sums, "_sum_all")
    found = kernel_sums(A, B, bandwidth=5e-4, weights=weights)[:30]
    with np.errstate(under="ignore"):
        assert_allclose(
            found, np.exp(-0.5 * (cdist(A[:30], B) / 5e-4) ** 2) @ weights, 1e-11, 1e-307
        )


@pytest.mark.parametrize("bandwidth", [1e-3, 1])
def test_memory_is_linear(rng, bandwidth):
    X = rng.random((10_000, 3))
    assert peak_bytes(lambda: kernel_sums(X, bandwidth=bandwidth, workers=2)) < 400 * len(X)


def test_sums_that_cannot_fit_are_refused():
    rows = np.broadcast_to(0.0, (10**7, 1))
    with pytest.raises(MemoryError, match="columns of weights"):
        kernel_sums(rows, [[0]], weights=np.ones((1, 10**6)))


def test_no_terms():
    assert kernel_sums([[1, 2]]).tolist() == [0]
    assert kernel_sums(np.ones((2, 3)), np.ones((0, 3))).tolist() == [0, 0]
    assert kernel_sums(np.ones((0, 3)), np.ones((2, 3)), weights=np.ones((2, 4))).shape == (0, 4)
    assert kernel_sums(np.ones((2, 3)), weights=np.ones((2, 0))).shape == (2, 0)


def test_extreme_bandwidths():
    assert kernel_sums([[0], [0], [5]], bandwidth=np.inf).tolist() == [2, 2, 2]
    assert kernel_sums([[0], [0], [5]], bandwidth=5e-324).tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"kernel": "tophat"}, ValueError, "gaussian, exponential, linear"),
        ({"bandwidth": 0}, ValueError, "must be positive"),
        ({"bandwidth": np.nan}, ValueError, "bandwidth"),
        ({"bandwidth": "scott"}, TypeError, "bandwidth must be a real number"),
        ({"weights": [1, 2]}, ValueError, r"\(3,\) or \(3, c\), for the rows of XB"),
        ({"weights": np.ones((3, 1, 1))}, ValueError, "must have shape"),
        ({"weights": [[1], [1], [np.inf]]}, ValueError, "weight of row 2 is inf"),
        ({"weights": [1j, 0, 0]}, TypeError, "real numbers"),
        ({"metric": "negative_dot"}, ValueError, "kernel_sums cannot take"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        kernel_sums(np.ones((2, 3)), np.eye(3), **options)


def test_progress(rng, way, progress_bars):
    X = rng.random((500, 2))
    kernel_sums(X, bandwidth=0.01, progress=True)
    kernel_sums(X, X[:7], progress=True)
    assert progress_bars == [(250_000, 250_000), (3500, 3500)]


def test_ctrl_c(rng, way, interrupt):
    X = rng.random((200_000, 2))
    interrupt(lambda: kernel_sums(X))
