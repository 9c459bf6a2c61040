"""Distances on the GPU path, against the long-double reference.

The sizes leave the last tile and slab part empty: they are 4 by 4 on the simulator, and up
to 64 by 32 on a GPU.
"""

import ctypes
import functools

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import HARD_KINDS, assert_accurate, hard_rows, params_for, rows_for
from scipy import LowLevelCallable

import mathops
from mathops._distance import metrics

FLOATS = [np.float32, np.float64]
POWERS = [1.7, 3, 7, 200, 1e20, 0, 0.5, -1.5, -np.inf]
METRICS = [name for name, metric in metrics.METRICS.items() if metric.has_gpu_path]
SCALED = [name for name in METRICS if name not in [*reference.BOOLEAN, "hamming", "haversine"]]
CUDA = {"device": "cuda"}


@pytest.fixture
def shape(simulated):
    return (5, 9) if simulated else (150, 77)


def check(X, metric, params):
    exact = reference.cdist(X, X, metric, **params)
    square = mathops.cdist(X, X.copy(), metric, **params, **CUDA)
    assert square.dtype == X.dtype
    assert_accurate(square, exact, metric, **params)
    assert_array_equal(square, square.T)
    assert (square.diagonal()[exact.diagonal() == 0] == 0).all()
    assert metrics.METRICS[metric].is_signed or not (square < 0).any()
    paired = mathops.rowdist(X, X[::-1], metric, **params, **CUDA)
    assert_accurate(paired, exact[:, ::-1].diagonal(), metric, **params)
    return square


@pytest.mark.parametrize(("dtype", "weighted"), [(np.float32, False), (np.float64, True)])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(rng, shape, metric, dtype, weighted):
    X = rows_for(metric, rng, *shape, dtype)
    X[2] = X[0]
    params = params_for(metric, rng, X.shape[1], weighted)
    square = check(X, metric, params)
    condensed = mathops.pdist(X, metric, **params, **CUDA)
    assert_array_equal(condensed, square[np.triu_indices(len(X), 1)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_hard_data(rng, simulated, kind, dtype):
    for metric in SCALED:
        X = hard_rows(kind, rng, *((3, 5) if simulated else (70, 41)), dtype)
        X = np.abs(X) if metric == "braycurtis" else reference.with_signs_for(metric, X)
        check(X, metric, params_for(metric, rng, X.shape[1]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", POWERS)
def test_any_p(rng, shape, p, dtype):
    check(hard_rows("mixed scales", rng, *shape, dtype), "minkowski", {"p": p})


@pytest.mark.parametrize("metric", METRICS)
def test_non_finite_and_empty_rows(rng, metric):
    X = rows_for(metric, rng, 7, 3, np.float32)
    X[1, 0], X[2], X[3] = 1 if metric in reference.BOOLEAN else np.nan, 0, 0.7
    if metric not in ("dice", "mahalanobis"):  # where infinities meet zeros, any answer is a guess
        X[4, 0] = X[5, 0] = np.inf
    params = params_for(metric, rng, X.shape[1])
    exact = reference.cdist(X, X, metric, **params)
    assert_accurate(mathops.cdist(X, X, metric, **params, **CUDA), exact, metric, **params)


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"haversine"}))
def test_no_columns(metric):
    X = np.empty((2, 0))
    assert_array_equal(mathops.pdist(X, metric, **CUDA), mathops.pdist(X, metric))


@pytest.mark.parametrize("exponent, w", [(0, 1), (600, 2.0**-900), (-600, 2.0**900)])
def test_inner_products_of_both_signs_at_any_scale(rng, shape, exponent, w):
    X = rng.standard_normal(shape)
    scale = w * 2.0**exponent * 2.0**exponent
    exact, sizes = (reference.cdist(x, x, "negative_dot") * scale for x in (X, abs(X)))
    rows, options = np.ldexp(X, exponent), {"w": np.full(X.shape[1], w), **CUDA}
    assert_accurate(mathops.cdist(rows, rows, "negative_dot", **options), exact, sizes=sizes)


@pytest.mark.parametrize("dtype", FLOATS)
def test_values_near_the_limits(rng, dtype):
    X = (rng.uniform(-1, 1, (3, 6)) * np.finfo(dtype).max).astype(dtype)
    for metric in "euclidean", "cityblock":
        check(X, metric, {"w": np.full(6, 1e-4)})
    for metric in "canberra", "braycurtis", "cosine", "correlation":
        check(X, metric, {})
    subnormal = dtype([[3, 0], [0, 4], [3, 4]]) * np.finfo(dtype).smallest_subnormal
    for metric in "cosine", "jaccard", "hamming":
        check(subnormal, metric, {})


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "braycurtis"])
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_extreme_weights(rng, scale, metric):
    X = np.float32(rng.standard_normal((3, 6)) / np.sqrt(scale))
    check(X, metric, {"w": rng.uniform(1, 2, 6) * scale})


@pytest.mark.parametrize("metric", ["sqeuclidean", "correlation"])
def test_wide_rows(rng, simulated, metric):
    X = hard_rows("constant", rng, 2, 1201 if simulated else 1_000_001, np.float32)
    X[1, ::2] *= -1
    exact = reference.pdist(X, metric)
    assert_accurate(mathops.pdist(X, metric, **CUDA), exact, metric)
    assert_accurate(mathops.rowdist(X[:1], X[1:], metric, **CUDA), exact, metric)


@pytest.mark.parametrize(("p", "dtype"), [(1, np.float32), (2, np.float64), (np.inf, np.float32)])
def test_periodic_box(rng, shape, p, dtype):
    box = np.array([10, 0, 0.75, 3, 1024], dtype)
    X = (rng.uniform(-2, 3, (shape[0], 5)) * (box + 1)).astype(dtype)
    X[0], X[1] = 1e-9 * (box > 0), np.nextafter(box, 0) * (box > 0)  # close, across the wall
    check(X, "minkowski", {"p": p, "boxsize": box, "w": [1, 2, 0, 3, 4]})


def test_whole_numbers_are_exact(rng, shape):
    X = rng.integers(0, 256, shape)
    exact = ((X[:, np.newaxis] - X) ** 2).sum(axis=-1)
    assert_array_equal(mathops.cdist(*[np.float32(X + 1000)] * 2, "sqeuclidean", **CUDA), exact)
    lengths = np.arange(1.0, 13)[:, np.newaxis]
    assert_array_equal(mathops.cdist(lengths, [[0]], p=3, **CUDA), lengths)


@pytest.mark.parametrize("kind", ["offset", "huge"])
def test_estimates(monkeypatch, rng, kind):
    monkeypatch.setattr("mathops._distance.cuda.store.VALUES_PER_CHUNK", 12)
    X = hard_rows(kind, rng, 7, 3, np.float64)
    standard = X.astype(np.longdouble) - X[0]
    V = standard.var(axis=0, ddof=1)
    assert_accurate(mathops.pdist(X, "seuclidean", **CUDA), reference.pdist(X, "seuclidean", V=V))
    VI = np.linalg.inv(np.cov((standard / np.sqrt(V)).T).astype(float))
    exact = reference.pdist(X, "mahalanobis", VI=VI / np.sqrt(np.outer(V, V)))
    assert_accurate(mathops.pdist(X, "mahalanobis", **CUDA), exact, "mahalanobis", VI=VI)
    with pytest.raises(ValueError, match="column 1 has a variance of 0"):
        mathops.pdist(X * [1, 0, 1], "seuclidean", **CUDA)


def test_indefinite_matrix(rng):
    X, VI = rng.standard_normal((4, 2)), np.diag([1.0, -1])
    exact = reference.pdist(X, "mahalanobis", VI=VI).astype(float)
    assert_allclose(mathops.pdist(X, "mahalanobis", VI=VI, **CUDA), exact, rtol=1e-12)


@pytest.mark.parametrize("piece_bytes", [1, 56, 250, 2**28])
def test_batches_in_pieces(monkeypatch, rng, piece_bytes):
    monkeypatch.setattr("mathops._distance.cuda.store.PIECE_BYTES", piece_bytes)
    A, B = rng.standard_normal((2, 1, 5, 2)), rng.standard_normal((2, 3, 2))
    for function, inputs, metric in [
        (mathops.pdist, [A], "euclidean"),
        (mathops.pdist, [A], "seuclidean"),
        (mathops.cdist, [A[:, :, :2], B], "cityblock"),
        (mathops.rowdist, [A, B[:, :1]], "cosine"),
    ]:
        expected = function(*inputs, metric)
        assert_allclose(function(*inputs, metric, **CUDA), expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, ">f4"])
def test_types_and_layouts(rng, dtype):
    X = (rng.random((3, 8)) * 100).astype(dtype).T[::-2]
    X.flags.writeable = False
    assert_allclose(mathops.pdist(X, **CUDA), mathops.pdist(X), rtol=1e-6, strict=True)


def test_out_and_dtype_on_the_host(tmp_path):
    X = [[1.7e9], [1.7e9 + 3]]
    out = np.memmap(tmp_path / "out", ">f4", "w+", shape=1)
    assert mathops.pdist(X, out=out, **CUDA) is out
    assert out[0] == 3
    assert mathops.pdist(X, dtype=np.float32, **CUDA)[0] == 0
    assert mathops.pdist(np.empty((1, 3)), **CUDA).shape == (0,)


def test_progress(progress_bars):
    mathops.pdist(np.eye(3), progress=True, **CUDA)
    assert progress_bars == [(3, 3)]


@pytest.mark.parametrize("p", [1, 2, 2.5, np.inf])
def test_pairwise_distance(rng, shape, p):
    x, y = np.float32(rng.standard_normal(shape)), np.float32(rng.standard_normal(shape[1]))
    x[0] = y
    exact = reference.p_norm(x.astype(np.longdouble) - y + np.float32(1e-6), p)
    found = mathops.pairwise_distance(x, y, p, keepdim=True, **CUDA)
    assert_accurate(found, exact[:, np.newaxis])


class TestResident:
    def test_results_stay_on_the_gpu(self, cupy, rng):
        A, B, w = rng.random((2, 3, 4)), rng.random((4, 3)).T, np.arange(4.0)
        on_gpu = cupy.asarray(A), cupy.asarray(B.T).T
        for function, count in (mathops.pdist, 1), (mathops.cdist, 2), (mathops.rowdist, 2):
            found = function(*on_gpu[:count], w=cupy.asarray(w))
            assert isinstance(found, cupy.ndarray)
            assert_allclose(cupy.asnumpy(found), function(*(A, B)[:count], w=w), strict=True)
        assert_array_equal(cupy.asnumpy(on_gpu[0]), A)

    def test_pairwise_distance_broadcasts(self, cupy, rng):
        x, y = rng.random((3, 4)), rng.random((3, 1))
        for other, on_gpu in (y, cupy.asarray(y)), (0.5, 0.5):
            found = mathops.pairwise_distance(cupy.asarray(x), on_gpu)
            assert_allclose(cupy.asnumpy(found), mathops.pairwise_distance(x, other), strict=True)
        assert mathops.rowdist(cupy.asarray(x[0]), cupy.asarray(x[1])).shape == ()

    @pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
    def test_out(self, cupy, dtype):
        out = cupy.asarray(np.zeros(1, dtype))
        assert mathops.pdist(cupy.asarray([[1.7e9], [1.7e9 + 3]]), out=out) is out
        assert cupy.asnumpy(out)[0] == 3

    def test_bad_out(self, cupy):
        X = cupy.asarray(np.eye(3))
        for out, message in [
            (X, "overlap"),
            (X.copy().T, "contiguous"),
            (X[0].copy(), "shape"),
            (X.astype(int), "floating"),
            (np.eye(3), "one device"),
        ]:
            with pytest.raises(ValueError, match=message):
                mathops.cdist(X, X, out=out)

    def test_too_large_a_result(self, cupy):
        with pytest.raises(MemoryError, match=r"GB.*pass arrays on the host"):
            mathops.pdist(cupy.asarray(np.zeros((20_000_000, 0))))


def test_what_the_gpu_path_lacks():
    X = np.eye(3)
    with pytest.raises(TypeError, match="dense"):
        mathops.cdist(X, sp.csr_array(X), **CUDA)
    with pytest.raises(TypeError, match="not supported on a GPU"):
        mathops.pdist(X.astype(np.longdouble), **CUDA)
    with pytest.raises(TypeError, match="not supported on a GPU"):
        mathops.pdist(X, out=np.empty(3, np.longdouble), **CUDA)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "mahalanobis", "jaccard"])
def test_large(real_gpu, rng, metric):
    X = rows_for(metric, rng, 9001, 67, np.float32)
    params = params_for(metric, rng, 67)
    square = mathops.squareform(mathops.pdist(X, metric, **params, **CUDA))
    picks = [0, 63, 64, 4500, 9000]
    assert_accurate(square[picks], reference.cdist(X[picks], X, metric, **params), metric, **params)
    assert_allclose(square, mathops.cdist(X, X, metric, **params), rtol=1e-4, atol=1e-6)


def test_offsets_past_32_bits(real_gpu, cupy):
    n = 93_000
    if cupy.cuda.Device().mem_info[0] < 5 * n * n // 2:
        pytest.skip("needs more memory on the GPU")
    found = mathops.pdist(cupy.arange(n, dtype=np.float32)[:, np.newaxis])
    assert cupy.asnumpy(found[-6:]).tolist() == [1, 2, 3, 1, 2, 1]
    assert float(found[int(mathops.condensed_index(n, 90_000, n - 1))]) == n - 1 - 90_000


def test_large_integers_and_latitudes(cupy):
    hashes = np.uint64([[2**63 + 1, 5], [2**63, 5]])
    assert mathops.pdist(hashes, "hamming", **CUDA) == 0.5
    with pytest.raises(ValueError, match="X has integers that are not exact"):
        mathops.pdist(cupy.asarray(hashes), "hamming")
    with pytest.raises(ValueError, match=r"row 0 of X has 48\.8, a latitude"):
        mathops.pdist(cupy.asarray([[48.8, 2.3], [45.7, 4.8]]), "haversine")


def test_broadcast_views(rng):
    a, b = np.broadcast_arrays(rng.random((2, 1, 3)), rng.random((3, 3)))
    for function, sets in (mathops.rowdist, (a, b)), (mathops.cdist, (b, b)), (mathops.pdist, [b]):
        assert_allclose(function(*sets, **CUDA), function(*map(np.array, sets)), rtol=1e-13)


COMPILED = ctypes.CFUNCTYPE(
    ctypes.c_double, *[ctypes.POINTER(ctypes.c_double)] * 2, ctypes.c_ssize_t, ctypes.c_void_p
)(lambda u, v, length, data: 0.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "tanimoto", "packed_bits": 16}, "on a GPU, packed_bits"),
        ({"metric": "gower"}, "'gower' has no GPU path"),
        ({"metric": "nan_correlation"}, "'nan_correlation' has no GPU path"),
        ({"metric": lambda u, v: 0}, "got a Python function"),
        ({"metric": LowLevelCallable(COMPILED)}, "got a LowLevelCallable"),
    ],
)
def test_metrics_that_the_gpu_path_lacks(cupy, options, message):
    X = np.eye(3, 2, dtype=np.uint8)
    for function in mathops.pdist, functools.partial(mathops.kneighbors, k=1):
        for rows, device in (X, "cuda"), (cupy.asarray(X), None):
            with pytest.raises(TypeError, match=message):
                function(rows, device=device, **options)


def test_values_that_a_metric_would_misread(cupy):
    for rows, options, message in [
        (np.array([[0, 1], [0, 7.0]]), {"metric": "haversine"}, "row 1 .*longitude"),
        (np.array([[2**60], [2**60 + 1]]), {}, "row 1 .*offset"),
        (np.array([[1, 0], [1, 3]]), {"metric": "tanimoto"}, "row 1 .*packed_bits"),
        (np.uint8([[240], [15]]), {"metric": "yule"}, "row 1 .*packed_bits"),
        (np.array([[1, 0], [1, np.nan]]), {"metric": "jaccard"}, "row 1 .*NaN"),
        (np.float16([[0, 0], [300, 300]]), {"metric": "sqeuclidean"}, "dtype"),
    ]:
        for given, device in (rows, CUDA), (cupy.asarray(rows), {}):
            with pytest.raises(ValueError, match=message):
                mathops.pdist(given, **options, **device)
    gaps = cupy.asarray([[1, 0, 1], [1, np.nan, 0]])
    assert float(mathops.pdist(gaps, "jaccard", w=[1, 0, 1])[0]) == 0.5


def test_frames_are_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame({"age": [20, 40], "kg": [90, 70]})
    assert mathops.rowdist(frame, frame[["kg", "age"]], **CUDA).tolist() == [0, 0]
    assert mathops.allclose(frame, frame[["kg", "age"]], **CUDA)
