"""The distance functions' arguments, shapes, types and errors, with SciPy as the reference."""

import functools
import itertools

import numpy as np
import pytest
import reference
import scipy
import scipy.sparse as sp
import scipy.spatial.distance as scipy_distance
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_accurate, params_for, rows_for
from sklearn.metrics import pairwise

from mathops import cdist, pairwise_distance, pdist, rowdist, squareform
from mathops._distance.metrics import METRICS

# SciPy's own table, less the metrics that its newest release has dropped.
SCIPY_ALIASES = {
    name: sorted(info.aka)
    for name, info in scipy_distance._METRICS.items()
    if name not in ("kulczynski1", "sokalmichener")
}
SCIPY_METRICS = list(SCIPY_ALIASES)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", SCIPY_METRICS)
def test_agrees_with_scipy_under_every_name(rng, metric, weighted):
    if metric == "yule" and weighted and scipy.__version__.startswith("1.15."):
        pytest.skip("this SciPy gets weighted yule wrong (its gh-23109)")
    X = rows_for(metric, rng, 30, 16)
    params = params_for(metric, rng, 16, weighted) if weighted else {}
    expected = scipy_distance.pdist(X, metric, **params)
    names = [metric.upper(), f"test_{metric}", getattr(scipy_distance, metric)]
    for name in [*names, *SCIPY_ALIASES[metric]]:
        assert_allclose(pdist(X, name, **params), expected, rtol=1e-11)
    expected = scipy_distance.cdist(X[:7], X[7:], metric, **params)
    assert_allclose(cdist(X[:7], X[7:], metric, **params), expected, rtol=1e-11)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_set_given_twice_counts_twice(rng, metric):
    X = rng.standard_normal((9, 3))
    assert_allclose(cdist(X, X, metric), scipy_distance.cdist(X, X, metric), rtol=1e-12)


@pytest.mark.parametrize("metric", [*reference.BOOLEAN, "hamming"])
def test_boolean_metrics_on_other_values(metric):
    X = np.array([[0, 0, 0], [0, 0, 0], [2, -1, 0], [2, 3, 0.5], [1, 1, 1], [np.nan, 0, 1]])
    expected = scipy_distance.pdist(X, metric)
    assert_allclose(pdist(X, metric), expected, rtol=1e-15)
    assert_allclose(pdist(sp.csr_array(X), metric), expected, rtol=1e-15)


@pytest.mark.parametrize("metric", ["nan_euclidean", "haversine"])
def test_agrees_with_scikit_learn(rng, metric):
    X = rows_for(metric, rng, 20, 3)
    expected = getattr(pairwise, f"{metric}_distances")(X[:8], X[8:])
    assert_allclose(cdist(X[:8], X[8:], metric), expected, rtol=1e-9, atol=1e-12)


def test_indefinite_and_asymmetric_vi(rng):
    X, VI = rng.standard_normal((15, 4)), rng.standard_normal((4, 4)) + np.eye(4)
    expected = scipy_distance.pdist(X, "mahalanobis", VI=VI)
    assert np.isnan(expected).any()
    assert_allclose(pdist(X, "mahalanobis", VI=VI), expected, rtol=1e-10)


def test_parameters_outside_float32():
    X = np.float32([[0, 0], [3, 4]])
    assert pdist(X, w=[1e-320, 1])[0] == 4
    assert pdist(X, boxsize=1e300)[0] == 5
    assert pdist(X, boxsize=1e-300)[0] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("p", [1e-5, 1e-12, 1e-50, 5e-324])
def test_powers_near_zero(p, dtype):
    X = np.array([[0, 0], [0, 2], [2, 8]], dtype)
    assert_allclose(cdist(X[:1], X, p=p), [[0, 2, np.inf]], rtol=1e-6)
    assert_array_equal(cdist(X[:1], X, p=-p), [[0, 0, 0]])
    geometric_mean = cdist(X[:1], X[2:], p=p, w=[0.5, 0.5])
    assert_allclose(geometric_mean, [[4]], rtol=max(p, 1e-6))


def test_spellings_of_p(rng):
    X = rng.standard_normal((6, 4))
    for actual in [pdist(X, 3), pdist(X, p=3), pdist(X, np.float32(3)), pdist(X, "m", p=3.0)]:
        assert_allclose(actual, scipy_distance.pdist(X, "minkowski", p=3), rtol=1e-14)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n, d", [(3, 2), (20, 3), (13, 70)])
def test_small_calls_equal_the_general_path(rng, metric, n, d, weighted):
    X = rows_for(metric, rng, n, d, np.float32)
    params = params_for(metric, rng, d, weighted)
    if metric in ("seuclidean", "mahalanobis") and n > d and not weighted:
        params = {}
    assert_array_equal(pdist(X, metric, **params), pdist(X, metric, workers=1, **params))
    paired = functools.partial(rowdist, X, X[::-1], metric, **params)
    assert_array_equal(paired(), paired(workers=1))
    assert_array_equal(
        cdist(X, X[:2], metric, **params), cdist(X, X[:2], metric, workers=1, **params)
    )


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", METRICS)
def test_threads_do_not_change_the_bits(eager_threads, rng, metric, storage):
    n = 1100 if storage is np.asarray else 300
    X = rows_for(metric, rng, n, 26, np.float32)
    params = params_for(metric, rng, X.shape[1])
    condensed = pdist(storage(X), metric, workers=1, **params)
    assert_array_equal(pdist(storage(X), metric, workers=5, **params), condensed)
    square = cdist(storage(X), storage(X.copy()), metric, workers=3, **params)
    assert_array_equal(squareform(square, checks=False), condensed)
    assert_array_equal(square, square.T)
    assert_accurate(square[::97], reference.cdist(X[::97], X, metric, **params), metric, **params)


@pytest.mark.parametrize("m, n, d", [(5000, 3, 2), (3, 40_000, 3), (4200, 130, 1), (70, 500, 1100)])
def test_many_groups_and_sections(eager_threads, rng, m, n, d):
    A, B = rng.standard_normal((m, d)), rng.standard_normal((n, d))
    assert_allclose(cdist(A, B, workers=3), scipy_distance.cdist(A, B), rtol=1e-13)


@pytest.mark.parametrize("n, d", [(4300, 2), (500, 300), (230, 1030)])
def test_condensed_across_groups(eager_threads, rng, n, d):
    X = rng.standard_normal((n, d))
    assert_allclose(pdist(X, workers=3), scipy_distance.pdist(X), rtol=1e-13)


class TestTypes:
    @pytest.mark.parametrize(
        "first, second, expected",
        [
            ("f2", "f2", "f2"),
            ("f4", "f4", "f4"),
            (">f4", ">f4", "f4"),
            ("f2", "f4", "f4"),
            ("f4", "f8", "f8"),
            ("u1", "u1", "f8"),
            ("?", "?", "f8"),
            ("i8", "f4", "f8"),
            ("i1", "f4", "f4"),
            ("O", "f8", "f8"),
            ("g", "f4", "g"),
        ],
    )
    def test_result_type(self, first, second, expected):
        result = cdist(np.array([[1, 0]], first), np.array([[0, 1]], second), "cityblock")
        assert (result.dtype, result.tolist()) == (np.dtype(expected), [[2]])

    def test_float16_is_rounded_once(self, rng):
        X = (rng.standard_normal((60, 9)) * 10.0 ** rng.uniform(-8, 4.2, (60, 1))).astype(
            np.float16
        )
        with np.errstate(over="ignore"):
            expected = pdist(X.astype(np.float32)).astype(np.float16)
        assert_array_equal(pdist(X), expected)

    def test_rounding_to_float16_is_numpys(self):
        halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(float)
        middles = np.append((halves[:-2] + halves[1:-1]) / 2, 65520)
        values = np.concatenate(
            [halves, middles, np.nextafter(middles, 0), np.nextafter(middles, 1e9)]
        )
        out = rowdist(values[:, None], [0], "cityblock", out=np.empty(len(values), np.float16))
        with np.errstate(over="ignore"):
            assert_array_equal(out, values.astype(np.float16))

    def test_dtype_sets_the_arithmetic(self, rng):
        X = rng.standard_normal((9, 5)).astype(np.float32)
        assert_allclose(pdist(X, dtype=np.float64), scipy_distance.pdist(X), rtol=1e-14)
        assert pdist([[1.0], [1 + 1e-12]], dtype=np.float32)[0] == 0

    def test_out_never_narrows_the_arithmetic(self, rng):
        assert pdist([[1.7e9], [1.7e9 + 3]], out=np.empty(1, np.float32))[0] == 3
        X = rng.standard_normal((9, 5)).astype(np.float32)
        assert_allclose(pdist(X, out=np.empty(36)), scipy_distance.pdist(X), rtol=1e-14)

    def test_unusual_out(self, rng, tmp_path):
        X = rng.standard_normal((40, 5))
        unaligned = np.zeros(780 * 8 + 1, np.uint8)[1:].view(np.float64)
        on_disk = np.memmap(tmp_path / "distances", np.float64, "w+", shape=780)
        for out in [unaligned, np.empty(780, ">f8"), on_disk]:
            assert pdist(X, out=out) is out
            assert_array_equal(out, pdist(X))
        on_disk.flush()
        assert_array_equal(np.fromfile(tmp_path / "distances"), pdist(X))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_sparse_rows_across_blocks(rng, metric):
    A, B = (rng.random((n, 40)) * (rng.random((n, 40)) < 0.1) for n in (257, 8200))
    actual = cdist(sp.csr_array(A), sp.csr_array(B), metric)
    assert_allclose(actual, scipy_distance.cdist(A, B, metric), rtol=1e-13)


def test_weights_changed_between_calls():
    X, w = np.array([[0.0, 0.0], [3.0, 4.0]]), np.ones(2)
    assert pdist(X, "cityblock", w=w) == 7
    w[0] = 2
    assert pdist(X, "cityblock", w=w) == 10


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_one_row_needs_no_estimate(metric):
    assert pdist(np.ones((1, 3)), metric).shape == (0,)


@given(
    hnp.arrays(
        hnp.floating_dtypes(sizes=(32, 64)),
        st.tuples(st.integers(0, 15), st.integers(1, 19)),
        elements={"allow_subnormal": False},
    ),
    st.sampled_from(["euclidean", "cityblock", "chebyshev", "minkowski", "cosine", "hamming"]),
    st.booleans(),
)
def test_any_values(X, metric, is_sparse):
    params = {"p": 3.5} if metric == "minkowski" else {}
    rows = sp.csr_array(X.astype(X.dtype.newbyteorder("="))) if is_sparse else X
    assert_accurate(pdist(rows, metric, **params), reference.pdist(X, metric, **params), metric)


class TestShapes:
    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "seuclidean", "jaccard"])
    @pytest.mark.parametrize("shape", [(3, 2, 7, 4), (2, 33, 9), (400, 3, 2), (2, 1100, 25)])
    def test_batches(self, eager_threads, rng, metric, shape):
        X = rng.standard_normal(shape) * (rng.random(shape) < 0.8 if metric == "jaccard" else 1)
        actual = pdist(X, metric, workers=3)
        for index in np.ndindex(shape[:-2]):
            assert_array_equal(actual[index], pdist(X[index], metric))

    @pytest.mark.parametrize("m, n", [(5, 14), (40, 3)])
    def test_cdist_broadcasts_batches(self, rng, m, n):
        A, B = rng.standard_normal((3, 1, m, 4)), rng.standard_normal((2, n, 4))
        expected = np.linalg.norm(A[..., None, :] - B[:, None], axis=-1)
        assert_allclose(cdist(A, B), expected, rtol=1e-14)

    @given(
        hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=4), st.integers(1, 12)
    )
    def test_rowdist_broadcasts(self, shapes, d):
        rng = np.random.default_rng(d)
        x, y = (rng.standard_normal((*shape, d)) for shape in shapes.input_shapes)
        actual = rowdist(x, y)
        assert actual.shape == shapes.result_shape
        assert_allclose(actual, np.linalg.norm(x - y, axis=-1), rtol=1e-14)

    def test_rowdist_estimates_for_each_batch(self, rng):
        x, y = rng.standard_normal((2, 3, 8, 4))
        expected = [scipy_distance.cdist(*sets, "se").diagonal() for sets in zip(x, y, strict=True)]
        assert_allclose(rowdist(x, y, "seuclidean"), expected, rtol=1e-13)

    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis", "yule", max])
    def test_no_pairs(self, metric):
        assert pdist(np.ones((1, 3)), metric).shape == pdist(np.ones((0, 3)), metric).shape == (0,)
        assert pdist(np.ones((0, 4, 3)), metric).shape == (0, 6)
        assert cdist(np.ones((0, 3)), np.ones((2, 3)), metric).shape == (0, 2)

    @pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
    @pytest.mark.parametrize("metric", sorted(set(METRICS) - {"haversine"}))
    def test_no_columns(self, metric, storage):
        undefined = "braycurtis correlation cosine dice gower hamming jensenshannon nan_euclidean"
        is_nan = metric in f"{undefined} rogerstanimoto russellrao sokalsneath".split()
        assert_array_equal(pdist(storage(np.ones((14, 0))), metric), np.nan if is_nan else 0)


class TestPairwiseDistance:
    @pytest.mark.parametrize("p", [0, 1, 2, 3, 2.5, 7, np.inf, -np.inf, -1])
    @pytest.mark.parametrize("d", [1, 5, 37])
    def test_is_the_norm_of_the_shifted_difference(self, target, rng, p, d):
        x, y = rng.standard_normal((2, 19, d))
        y[0] = x[0]
        expected = np.linalg.norm(x - y + 1e-3, p, axis=-1)
        assert_allclose(pairwise_distance(x, y, p, 1e-3), expected, rtol=1e-13)

    def test_shapes(self):
        assert pairwise_distance(np.ones((4, 1, 3)), np.ones((2, 3)), keepdim=True).shape == (
            4,
            2,
            1,
        )
        assert pairwise_distance([3, 4], [0, 0], keepdim=True).shape == (1,)
        assert pairwise_distance([3, 4], [0], epsilon=0) == 5
        assert isinstance(pairwise_distance([3, 4], 0), np.float64)

    def test_extreme_scales(self):
        assert_allclose(pairwise_distance([3e200, 0], [0, 4e200]), 5e200, rtol=1e-15)
        assert_allclose(pairwise_distance([1.0] * 4, [1.0] * 4, epsilon=1e-200), 2e-200, rtol=1e-15)


class TestSparse:
    @pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard", "seuclidean"])
    def test_any_format_on_either_side(self, rng, format, metric):
        A, B = rng.integers(0, 3, (9, 6)), rng.integers(0, 3, (12, 6))
        expected = scipy_distance.cdist(A, B, metric)
        SA, SB = sp.coo_array(A).asformat(format), sp.coo_matrix(B).asformat(format)
        for first, second in [(SA, SB), (SA, B), (A, SB)]:
            assert_allclose(cdist(first, second, metric), expected, rtol=1e-13, atol=1e-15)

    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev", "jaccard", "js"])
    def test_memory_ignores_the_width(self, rng, metric):
        X = rng.random((20, 30)) * (rng.random((20, 30)) < 0.4)
        i, j = np.nonzero(X)
        wide = sp.csr_array((X[i, j], (i, j * 2**35)), shape=(20, 2**40))
        assert_allclose(pdist(wide, metric), pdist(X, metric), rtol=1e-13)

    @pytest.mark.parametrize("metric", ["cityblock", "correlation", "chebyshev"])
    @pytest.mark.parametrize("m, n", [(1, 9000), (9000, 2), (100, 300), (270, 8300)])
    def test_unequal_sides(self, eager_threads, rng, metric, m, n):
        A, B = (sp.random_array((rows, 40), density=0.1, rng=rng) for rows in (m, n))
        expected = scipy_distance.cdist(A.toarray(), B.toarray(), metric)
        assert_allclose(cdist(A, B, metric, workers=3), expected, rtol=1e-12, atol=1e-14)

    def test_mahalanobis_without_densifying(self, monkeypatch, rng):
        monkeypatch.setattr("mathops._distance.cpu.tuning.SMALL_DENSE_VALUES", 0)
        S, params = (
            sp.random_array((60, 20), density=0.08, rng=rng),
            params_for("mahalanobis", rng, 20),
        )
        exact = reference.pdist(S.toarray(), "mahalanobis", **params)
        assert_accurate(pdist(S, "mahalanobis", **params), exact, "mahalanobis", **params)

    def test_one_period_for_very_many_columns(self):
        S = sp.csr_array(([7.0, 4], ([0, 1], [0, 10**11])), shape=(2, 10**12))
        assert pdist(S, boxsize=10)[0] == 5

    def test_a_nan_variance_reaches_every_pair(self):
        S = sp.csr_array([[1, np.nan, 0], [2, 0, 0], [4, 0, 1], [0, 0, 0]])
        assert np.isnan(pdist(S, "seuclidean")).all()

    def test_duplicates_add_up_on_a_copy(self):
        S = sp.csr_array(([4.0, 1, 2, 0], [1, 0, 0, 1], [0, 3, 4]), shape=(2, 2))
        assert pdist(S)[0] == 5
        assert (S.data.tolist(), S.indices.tolist()) == ([4, 1, 2, 0], [1, 0, 0, 1])

    def test_vectors_and_batches(self, rng):
        X = rng.integers(0, 2, (2, 5, 7))
        assert_array_equal(pdist(sp.coo_array(X)), pdist(X))
        assert_array_equal(
            rowdist(sp.coo_array(X[0, 0]), sp.csr_array(X[1])), rowdist(X[0, 0], X[1])
        )
        assert rowdist(sp.coo_array(X[0, 0]), sp.coo_array(X[0, 1])) == rowdist(X[0, 0], X[0, 1])


class TestCallable:
    def test_gets_rows_and_parameters(self, rng):
        def gap(u, v, column):
            return u[column] - v[column]

        X = rng.integers(0, 9, (5, 3))
        expected = X[:, 1, None] - X[:, 1]
        assert_array_equal(cdist(X, sp.csr_array(X), gap, column=1), expected)
        assert_array_equal(pdist(X, gap, column=1), expected[np.triu_indices(5, 1)])
        assert_array_equal(rowdist(X, X[2], functools.partial(gap, column=1)), expected[:, 2])

    def test_takes_any_type(self):
        words = [["kitten"], ["sitting"], ["it"]]
        assert_array_equal(pdist(words, lambda u, v: abs(len(u[0]) - len(v[0]))), [1, 4, 5])

    def test_cannot_change_the_input(self):
        X = np.ones((3, 2))
        pdist(X, lambda u, v: u.fill(0) or 0)
        assert X.all()

    def test_is_called_in_order_and_stops_at_an_error(self):
        seen = []

        def record(u, v):
            seen.append((u[0], v[0]))
            return 1 / int(u[0] + v[0] != 99)

        X = np.arange(70)[:, np.newaxis]
        with pytest.raises(ZeroDivisionError):
            pdist(X, record, workers=4)
        in_order = list(itertools.combinations(range(70), 2))
        assert seen == in_order[: in_order.index((30, 69)) + 1]

    def test_may_be_asymmetric_and_give_any_number(self):
        X = np.arange(50)[:, np.newaxis]
        assert_array_equal(cdist(X, X[:2], lambda u, v: u[0] - v[0]), X - [0, 1])
        with pytest.raises(ValueError, match="sequence"):
            pdist(np.eye(2), lambda u, v: u - v)


X3 = np.array([[1.0, 7], [3, 2], [9, 4]])


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: pdist([1, 2, 3]), ValueError, r"X must be 2-dimensional.*\(3,\)"),
        (lambda: rowdist(1, [1]), ValueError, "XA must be 1-dimensional"),
        (lambda: pdist([[1, 2], [3]]), ValueError, "X cannot be read"),
        (lambda: cdist(X3, np.ones((2, 3))), ValueError, "columns, got 2 and 3"),
        (lambda: rowdist(X3, X3[:2]), ValueError, "do not broadcast"),
        (lambda: cdist(np.ones((2, 1, 1)), np.ones((3, 1, 1))), ValueError, "batches"),
        (lambda: pdist(X3 * 1j), TypeError, "complex"),
        (lambda: pdist(sp.csr_array(X3 * 1j)), TypeError, "complex"),
        (lambda: pdist([["1"], ["2"]]), TypeError, "text"),
        (lambda: pdist(np.array([["1"], [2]], object)), TypeError, "text"),
        (lambda: pdist(np.ma.masked_greater(X3, 8)), ValueError, "masked"),
        (lambda: pdist(sp.csr_array(np.eye(9, dtype="g"))), TypeError, "longdouble"),
        (lambda: pdist(sp.csr_array(([1.0], [9], [0, 1, 1]), (2, 2))), ValueError, "out of range"),
        (lambda: pdist(X3, "euclidian"), ValueError, "nearest names are euclidean"),
        (lambda: pdist(X3, "zzz"), ValueError, "the metrics are braycurtis"),
        (lambda: pdist(X3, [2]), TypeError, "metric must be"),
        (lambda: pdist(X3, 2, p=3), TypeError, "p was given twice"),
        (lambda: pdist(X3, p=np.nan), ValueError, "p must be a real number"),
        (lambda: pdist(X3, p=10**400), ValueError, "p is too large"),
        (lambda: pdist(X3, p="2"), TypeError, "p must be a real number"),
        (lambda: pdist(X3, "cosine", p=3), TypeError, "'cosine' does not take.*'p'"),
        (lambda: pdist(X3, "js", w=[1, 1]), TypeError, "does not take.*'w'"),
        (lambda: pdist(X3, w=[1, -1]), ValueError, "non-negative.*column 1"),
        (lambda: pdist(X3, w=[1, np.nan]), ValueError, "finite"),
        (lambda: pdist(X3, w=[1, 2, 3]), ValueError, r"w must have shape \(2,\)"),
        (lambda: pdist(X3, boxsize=-1), ValueError, "boxsize must be positive"),
        (lambda: pdist(X3, "se", V=[0, 1]), ValueError, "V must be positive"),
        (lambda: pdist(X3 * [1, 0] + 0.1, "se"), ValueError, "column 1 has a variance of 0"),
        (lambda: pdist(sp.eye_array(3, 2**40), "se"), ValueError, "column 3 has a variance"),
        (lambda: pdist(X3, "mah", VI=np.eye(3)), ValueError, r"VI must have shape \(2, 2\)"),
        (lambda: pdist(X3[:2], "mah"), ValueError, "singular"),
        (lambda: pdist(X3[:, :1] * [1, 0.3], "mah"), ValueError, "singular.*column 1"),
        (lambda: pdist(np.ones((2, 3)), "haversine"), ValueError, "2 columns"),
        (lambda: pdist(X3, dtype=int), TypeError, "dtype must be"),
        (lambda: pdist(X3, workers=0), ValueError, "workers"),
        (lambda: pdist(X3, workers=-10_000), ValueError, "workers"),
        (lambda: pdist(X3, workers=1.5), TypeError, "workers"),
        (lambda: pdist(X3, device="tpu"), ValueError, "device"),
        (lambda: pdist(X3, out=[0, 0, 0]), TypeError, "out must be a NumPy array"),
        (lambda: pdist(X3, out=np.empty(4)), ValueError, r"out must have shape \(3,\)"),
        (lambda: pdist(X3, out=np.empty(3, int)), ValueError, "out must have a floating"),
        (lambda: pdist(X3, out=np.empty(6)[::2]), ValueError, "out must be C-contiguous"),
        (lambda: pdist(X3, out=np.frombuffer(bytes(24))), ValueError, "out must be writeable"),
        (lambda: pdist(X3, out=X3.ravel()[3:]), ValueError, "out must not overlap"),
        (lambda: pdist(np.zeros((5_000_000, 1))), MemoryError, "100,000.0 GB.*kneighbors"),
        (lambda: pairwise_distance(X3, X3, epsilon=np.nan), ValueError, "epsilon"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("metric", ["euclidean", lambda u, v: abs(u - v).sum()])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_progress_counts_every_pair(progress_bars, storage, metric):
    X = storage(np.arange(80.0).reshape(40, 2))
    assert_array_equal(pdist(X, metric, progress=True), pdist(X, metric))
    cdist(X, X[:7], metric, progress=True)
    rowdist(X, X, metric, progress=True)
    assert progress_bars == [(780, 780), (280, 280), (40, 40)]
