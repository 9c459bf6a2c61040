"""Every metric against the long-double reference, on every path and CPU target."""

import functools

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from reference import HARD_KINDS, assert_accurate, hard_rows, params_for, rows_for

import mathops
from mathops._distance.metrics import METRICS

FLOATS = [np.float32, np.float64]
POWERS = [1, 1.7, 2, 3, 4, 7, 64, 200, 1e20, np.inf, 0, 0.5, -1.5, -np.inf]
SCALED = [name for name in METRICS if name not in [*reference.BOOLEAN, "hamming", "haversine"]]

# What large problems of ordinary data take. Cityblock's is for unweighted float64 only.
FAST_FORMS = {
    "euclidean": "overlap of dot",
    "sqeuclidean": "overlap of dot",
    "seuclidean": "overlap of dot",
    "mahalanobis": "overlap of dot",
    "cityblock": "overlap of minimum",
    "chebyshev": "direct of finite_largest",
    "cosine": "scaled_dot of dot",
    "correlation": "scaled_dot of dot",
    "jensenshannon": "entropy of entropy",
}

# Rows and columns on both sides of the lanes, strips, panels, runs and slabs.
RAGGED = [(2, 1), (3, 9), (5, 17), (13, 2), (17, 8), (25, 15), (33, 31), (49, 65), (41, 129)]


def check_all_functions(X, metric, params, exact, storage=np.asarray):
    rows = storage(X)
    square = mathops.cdist(rows, storage(X.copy()), metric, **params)
    assert square.dtype == X.dtype
    assert_accurate(square, exact, metric, **params)
    assert_array_equal(square, square.T)
    assert_array_equal(mathops.pdist(rows, metric, **params), square[np.triu_indices(len(X), 1)])
    assert (square.diagonal()[exact.diagonal() == 0] == 0).all()
    assert METRICS[metric].is_signed or not (square < 0).any()
    for a, b, expected in [(X[:1], X, exact[:1]), (X, X[:5], exact[:, :5])]:
        actual = mathops.cdist(storage(a), storage(b), metric, **params)
        assert_accurate(actual, expected, metric, **params)
    paired = mathops.rowdist(rows, storage(X[::-1]), metric, **params)
    assert_accurate(paired, exact[:, ::-1].diagonal(), metric, **params)


@functools.cache
def ordinary_case(metric, n, d, dtype, weighted, density=1.0):
    rng = np.random.default_rng(n * d)
    X = rows_for(metric, rng, n, d, dtype)
    X[rng.random(X.shape) > density] = 0
    X[n // 2] = X[0]
    params = params_for(metric, rng, X.shape[1], weighted)
    return X, metric, params, reference.cdist(X, X, metric, **params)


@functools.cache
def hard_case(metric, kind, n, d, dtype, p=None, density=1.0):
    rng = np.random.default_rng(n + d)
    X = hard_rows(kind, rng, n, d, dtype)
    X[:, rng.random(d) > density] = 0
    X = np.abs(X) if metric == "braycurtis" else reference.with_signs_for(metric, X)
    params = params_for(metric, rng, d) if p is None else {"p": p}
    return X, metric, params, reference.cdist(X, X, metric, **params)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", METRICS)
class TestOrdinaryData:
    def test_dense(self, target, metric, dtype, weighted):
        for n, d in RAGGED:
            check_all_functions(*ordinary_case(metric, n, d, dtype, weighted))

    def test_fast_forms(self, target, fast_forms, metric, dtype, weighted):
        for n, d in RAGGED[-3:]:
            check_all_functions(*ordinary_case(metric, n, d, dtype, weighted))
        if metric in FAST_FORMS and (metric != "cityblock" or (dtype, weighted) == (np.float64, 0)):
            assert FAST_FORMS[metric] in fast_forms

    def test_sparse(self, target, metric, dtype, weighted):
        for n, d, density in [(3, 9, 0.5), (33, 31, 0.1), (19, 65, 0.7)]:
            case = ordinary_case(metric, n, d, dtype, weighted, density)
            check_all_functions(*case, storage=sp.csr_array)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", HARD_KINDS)
class TestHardData:
    def test_dense(self, target, kind, dtype):
        for metric in SCALED:
            check_all_functions(*hard_case(metric, kind, 20, 33, dtype))

    def test_fast_forms(self, target, fast_forms, kind, dtype):
        for metric in SCALED:
            check_all_functions(*hard_case(metric, kind, 41, 70, dtype))
        assert {"overlap of dot", "guarded of absolute", "entropy of entropy"} <= fast_forms

    def test_sparse(self, target, kind, dtype):
        for metric in SCALED:
            check_all_functions(*hard_case(metric, kind, 12, 40, dtype, None, 0.4), sp.csr_array)

    def test_any_p(self, target, kind, dtype):
        for p in POWERS:
            check_all_functions(*hard_case("minkowski", kind, 14, 11, dtype, p))

    def test_any_p_sparse(self, kind, dtype):
        for p in POWERS:
            check_all_functions(*hard_case("minkowski", kind, 8, 21, dtype, p, 0.5), sp.csr_array)


@functools.cache
def wide_case(metric, kind, d, dtype):
    X = hard_rows(kind, np.random.default_rng(d), 41, d, dtype)
    X = np.abs(X) if metric == "jensenshannon" else X
    return X, reference.cdist(X[:2], X[-5:], metric)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["constant", "near-duplicates"])
@pytest.mark.parametrize(
    "metric, d",
    [(m, d) for m in ["sqeuclidean", "cityblock", "cosine"] for d in [1024, 1025, 50_001]]
    + [(m, 2049) for m in ["chebyshev", "braycurtis", "correlation", "jensenshannon"]],
)
def test_wide_rows(target, request, metric, d, kind, dtype):
    X, exact = wide_case(metric, kind, d, dtype)
    assert_accurate(mathops.cdist(X[:2], X[-5:], metric), exact, metric)
    assert_accurate(mathops.cdist(X[:9], X, metric)[:2, -5:], exact, metric)
    used = request.getfixturevalue("fast_forms")
    assert_accurate(mathops.cdist(X[:9], X, metric)[:2, -5:], exact, metric)
    if metric in FAST_FORMS and (metric != "cityblock" or dtype is np.float64):
        assert FAST_FORMS[metric] in used


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "cosine"])
def test_long_sparse_rows(metric, dtype):
    X, exact = wide_case(metric, "constant", 50_001, dtype)
    S = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 10**6), dtype=dtype)], format="csr")
    assert_accurate(mathops.cdist(S[:2], S[-5:], metric), exact, metric)


@pytest.mark.parametrize("d", [63, 64, 65, 511, 513, 64 * 1024 + 1])
def test_packed_bits(target, rng, d):
    X = rng.random((41, d)) < 0.3
    exact = reference.cdist(X[:4], X[-3:], "yule")
    assert_accurate(mathops.cdist(X, X, "yule")[:4, -3:], exact)
    assert_accurate(mathops.cdist(X[:4], X[-3:], "yule"), exact)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("is_fast", [False, True])
def test_non_finite_and_empty_rows(request, rng, is_fast, storage, metric, dtype):
    if is_fast:
        request.getfixturevalue("fast_forms")
    X = rows_for(metric, rng, 14, 9, dtype)
    X[1, 0] = X[2, -1] = 1 if metric in reference.BOOLEAN else np.nan
    X[3] = X[4] = 0
    X[5] = 0.7
    if metric not in ("dice", "mahalanobis"):  # where infinities meet zeros, any answer is a guess
        X[6, 0] = X[7, 0] = X[8, 1] = np.inf
    params = params_for(metric, rng, X.shape[1])
    exact = reference.cdist(X, X, metric, **params)
    actual = mathops.cdist(storage(X), storage(X), metric, **params)
    assert_accurate(actual, exact, metric, **params)


@pytest.mark.parametrize("p", POWERS)
def test_nan_spreads_for_any_p(target, p):
    X = np.arange(130.0).reshape(13, 10)
    X[4, 7] = np.nan
    has_nan = np.logical_or.outer(*[np.arange(13) == 4] * 2)
    assert_array_equal(np.isnan(mathops.cdist(X, X, p=p)), has_nan)
    assert_array_equal(np.isnan(mathops.rowdist(X, X[0], p=p)), has_nan[0])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("p", [1, 2, 2.5, np.inf])
def test_periodic_box(target, rng, p, storage, dtype):
    box = np.array([10, 0, 0.75, 3, 1024], dtype)
    X = (rng.uniform(-2, 3, (20, 5)) * (box + 1) * (rng.random((20, 5)) < 0.7)).astype(dtype)
    X[0], X[1] = 1e-9 * (box > 0), np.nextafter(box, 0) * (box > 0)  # close, across the wall
    params = {"p": p, "boxsize": box, "w": [1, 2, 0, 3, 4]}
    exact = reference.cdist(X, X, "minkowski", **params)
    check_all_functions(X, "minkowski", params, exact, storage)


@pytest.mark.parametrize("dtype", FLOATS)
def test_haversine_near_antipodes_and_duplicates(target, rng, dtype):
    X = rows_for("haversine", rng, 10, 2)
    nudge = 10.0 ** rng.uniform(-12, -3, X.shape)
    X = np.concatenate([X, X + nudge, X * [-1, 1] + [0, np.pi] + nudge]).astype(dtype)
    check_all_functions(X, "haversine", {}, reference.cdist(X, X, "haversine"))


def test_haversine_up_to_a_turn_either_way(target, rng):
    X = rows_for("haversine", rng, 10, 2)
    X[:, 1] = np.linspace(-2 * np.pi, 2 * np.pi, 10)
    check_all_functions(X, "haversine", {}, reference.cdist(X, X, "haversine"))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["offset", "huge", "tiny", "near-duplicates"])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_estimates_at_any_scale(monkeypatch, rng, storage, kind, dtype):
    monkeypatch.setattr("mathops._distance.cpu.moments.VALUES_PER_CHUNK", 85)
    monkeypatch.setattr("mathops._distance.cpu.moments._run_length", lambda *_, **__: 7)
    X = hard_rows(kind, rng, 40, 5, dtype)
    scaled = np.ldexp(X.astype(np.longdouble), -reference.exponent_of(X, axis=0))
    standard = scaled - scaled[0]
    V = standard.var(axis=0, ddof=1)
    exact = reference.pdist(scaled, "seuclidean", V=V)
    assert_accurate(mathops.pdist(storage(X), "seuclidean"), exact)

    covariance = np.cov((standard / np.sqrt(V)).T).astype(float)
    VI = np.linalg.inv(covariance)
    exact = reference.pdist(scaled, "mahalanobis", VI=VI / np.sqrt(np.outer(V, V)))
    assert_accurate(mathops.pdist(storage(X), "mahalanobis"), exact, "mahalanobis", VI=VI)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "minkowski", "cosine", "braycurtis"])
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_extreme_weights(rng, scale, metric, dtype):
    X = (rng.standard_normal((15, 6)) / np.sqrt(scale)).astype(dtype)
    params = {**params_for(metric, rng, 6), "w": rng.uniform(1, 2, 6) * scale}
    check_all_functions(X, metric, params, reference.cdist(X, X, metric, **params))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [-0.85, 0.85])
@pytest.mark.parametrize("p", [2, 3.5])
def test_ordinary_rows_among_extreme_ones(target, fast_forms, rng, p, exponent, dtype):
    X = rng.standard_normal((60, 30))
    X[6:] *= float(np.finfo(dtype).max) ** exponent
    X[7], X[9, 0], X[11] = X[8], np.nan, 0
    X = X.astype(dtype)
    check_all_functions(X, "minkowski", {"p": p}, reference.cdist(X, X, "minkowski", p=p))


@pytest.mark.parametrize("dtype", FLOATS)
def test_values_near_the_largest(rng, dtype):
    X = (rng.uniform(-1, 1, (14, 6)) * np.finfo(dtype).max).astype(dtype)
    for metric, params in [
        ("euclidean", {"w": np.full(6, 1e-4)}),
        ("cityblock", {"w": np.full(6, 1e-4)}),
        *((name, {}) for name in ["canberra", "braycurtis", "cosine", "correlation"]),
    ]:
        # Where long double is float64, the reference would overflow.
        exact = reference.cdist(X / 16, X / 16, metric, **params) * (16 if params else 1)
        check_all_functions(X, metric, params, exact)
        check_all_functions(X, metric, params, exact, sp.csr_array)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("largest, w", [(4, None), (255, None), (4, np.arange(300) % 3)])
def test_whole_numbers_are_exact(target, rng, largest, w, dtype):
    X = rng.integers(0, largest + 1, (400, 300))
    exact = [((X[i] - X) ** 2 * (1 if w is None else w)).sum(axis=1) for i in range(5)]
    X = (X + 1000).astype(dtype)
    assert_array_equal(mathops.cdist(X, X, "sqeuclidean", w=w)[:5], exact)


@pytest.mark.parametrize("p", [3, 4, 5])
def test_whole_roots_are_exact(target, p):
    lengths = np.arange(200.0)[:, np.newaxis]
    assert_array_equal(mathops.cdist(lengths, [[0]], p=p), lengths)


@pytest.mark.parametrize("metric", METRICS)
def test_long_double(rng, metric):
    X = rows_for(metric, rng, 14, 10, np.longdouble) / 3
    params = params_for(metric, rng, X.shape[1])
    params |= {name: params[name].astype(np.longdouble) for name in params.keys() & {"V", "VI"}}
    actual = mathops.pdist(X, metric, **params)
    assert actual.dtype == np.longdouble
    if metric == "jensenshannon":  # its constant factor, log(2), is a float64
        actual = actual.astype(np.float64)
    assert_accurate(actual, reference.pdist(X, metric, **params), metric, **params)


def test_long_double_is_not_narrowed():
    step = 4 * np.finfo(np.longdouble).eps
    assert mathops.pdist(np.array([[1], [1 + step]], np.longdouble))[0] == step
