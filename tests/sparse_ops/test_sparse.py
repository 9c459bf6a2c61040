"""The activations, against SciPy's dense functions."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from mathops import sparse

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]
PADDED = ["bsr", "dia"]
RECTIFIERS = {
    sparse.relu: lambda x: np.maximum(x, 0),
    sparse.relu6: lambda x: np.clip(x, 0, 6),
    sparse.leaky_relu: lambda x: np.where(x < 0, x * 0.01, x),
}
SOFTMAXES = {sparse.softmax: scipy.special.softmax, sparse.log_softmax: scipy.special.log_softmax}
EVERY = [*RECTIFIERS, *SOFTMAXES]
REALS = [np.float32, np.float64, np.longdouble]


def with_formats(formats):
    """Pair each function with those of the formats that it takes."""
    pairs = itertools.product(EVERY, formats)
    return [(f, form) for f, form in pairs if f is not sparse.log_softmax or form not in PADDED]


def dense_softmax(function, values, stored, axis):
    """Apply SciPy's function to a copy filled with -inf. Absent entries come back as 0."""
    if not values.size:
        return values
    filled = np.where(stored, values, -inf).astype(np.longdouble)
    with np.errstate(all="ignore"):
        result = SOFTMAXES[function](filled, axis=axis)
    result = np.where((~(filled < inf)).any(axis, keepdims=True), nan, result)
    nothing = 0 if function is sparse.softmax else -inf
    result = np.where((filled == -inf).all(axis, keepdims=True), nothing, result)
    return np.where(stored, result, 0)


def assert_softmax_close(function, found, right):
    # Rounding x - max costs about |x - max| / 2 ulp, and the tests keep that difference under 8.
    tolerance = 12 * np.finfo(found.dtype).eps
    assert_allclose(found, right, rtol=tolerance, atol=tolerance * (function is sparse.log_softmax))


def rows_of(values, lengths):
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    indices = np.arange(len(values)) - np.repeat(indptr[:-1], lengths)
    return sp.csr_array((values, indices, indptr), shape=(len(lengths), max(lengths) + 1))


def softmax_by_lane(function, values, lanes):
    order = np.argsort(lanes, kind="stable")
    result = np.empty(len(values), np.longdouble)
    for lane in np.split(order, np.flatnonzero(np.diff(lanes[order])) + 1):
        result[lane] = dense_softmax(function, values[lane], True, 0)
    return result


def arrays_of(x):
    found = [getattr(x, name, None) for name in ("data", "indices", "indptr", "offsets", "rows")]
    return [a for a in (*found, *getattr(x, "coords", ())) if isinstance(a, np.ndarray)]


def pattern_of(x):
    return sorted(zip(*x.tocoo().coords, strict=True))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("function, form", with_formats(FORMATS))
def test_keeps_class_and_pattern_and_shares_nothing(function, form, kind, rng):
    dense = rng.uniform(-1, 7, (6, 8)) * (rng.random((6, 8)) < 0.4)
    options = {"blocksize": (3, 2)} if form == "bsr" else {}
    x = getattr(sp, f"{form}_{kind}")(dense, **options)
    result = function(x)
    assert type(result) is type(x)
    assert result.nnz == x.nnz
    if form != "dia":  # whose conversion drops zeros
        assert pattern_of(result) == pattern_of(x)
    assert not any(np.shares_memory(a, b) for a in arrays_of(x) for b in arrays_of(result))
    assert_array_equal(x.toarray(), dense)
    if function in RECTIFIERS:
        assert_array_equal(result.toarray(), RECTIFIERS[function](dense))
    else:
        right = dense_softmax(function, dense, dense != 0, 1)
        assert_softmax_close(function, result.toarray(), right)


@given(
    shape=st.lists(st.integers(0, 9), min_size=1, max_size=4),
    dtype=st.sampled_from([np.float32, np.float64]),
    index_type=st.sampled_from([np.int32, np.int64]),
    seed=st.integers(0, 2**32),
)
@pytest.mark.parametrize("form", FORMATS)
def test_softmax_matches_a_dense_copy(form, shape, dtype, index_type, seed):
    rng = np.random.default_rng(seed)
    if form != "coo":
        shape = shape[:2] if form in ("csr", "dok") else [*shape, 6][:2]
    stored = rng.random(shape) < rng.random()
    dense = rng.uniform(-4, 4, shape).astype(dtype)
    odd = rng.random(shape) < 0.1
    dense[odd] = rng.choice([0, 0, -inf, -inf, -inf, inf, nan], odd.sum())
    shuffle = rng.permutation(stored.sum())
    coords = tuple(axis[shuffle].astype(index_type) for axis in np.nonzero(stored))
    x = sp.coo_array((dense[coords], coords), shape=shape)
    if form == "bsr":
        x = x.tobsr([max(np.gcd(length, 6), 1) for length in shape])
    x = x.asformat(form)
    if form in PADDED:
        stored &= dense != 0
    for function in [sparse.softmax] if form in PADDED else SOFTMAXES:
        for axis in range(-len(shape), len(shape)):
            result = function(x, axis)
            assert (result.format, result.dtype, result.shape) == (form, dtype, x.shape)
            right = dense_softmax(function, dense, stored, axis)
            assert_softmax_close(function, result.toarray(), right)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("function", SOFTMAXES)
def test_rows_of_every_length(function, dtype, target, rng):
    lengths = [*range(70), *[0] * 1100, 127, 128, 129, 255, 256, 257, 1023, 1024, 1025, *[1] * 1100]
    lengths = [*lengths, *rng.permutation(lengths[:70]), 2**16, 3, 2**16 + 1, 0]
    x = rows_of(rng.uniform(-4, 4, sum(lengths)).astype(dtype), lengths)
    result = function(x).data
    assert result.dtype == dtype
    rows = np.repeat(np.arange(len(lengths)), lengths)
    single = np.repeat(lengths, lengths) == 1
    assert_array_equal(result[single], function is sparse.softmax)
    right = softmax_by_lane(function, x.data[~single], rows[~single])
    assert_softmax_close(function, result[~single], right)


@pytest.mark.parametrize(
    ("offset", "spoilers"), [(0, [inf, nan]), (56, 56), (-56, -inf), (900, 900)]
)
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("function", SOFTMAXES)
def test_columns_across_slabs(function, dtype, offset, spoilers, target, rng):
    stored = rng.random((1500, 37)) < np.linspace(0, 1, 37)
    dense = (offset + rng.uniform(-4, 4, stored.shape)).astype(dtype)
    dense[:, 20], dense[:1400, 21], dense[1200, 35:] = -inf, -inf, spoilers
    x = sp.csr_array((dense[stored], np.nonzero(stored)), shape=stored.shape)
    right = dense_softmax(function, dense, stored, 0)
    assert_softmax_close(function, function(x, 0).data, right[stored])


@pytest.mark.parametrize("length", [3, 700, 140_000])
@pytest.mark.parametrize("function", SOFTMAXES)
def test_non_finite_values_stay_in_their_row(function, length, target):
    dense = np.ones((6, length), np.float32)
    dense[0, -1], dense[2, 0], dense[3], dense[4, :-1] = nan, inf, -inf, -inf
    right = dense_softmax(function, dense, True, 1)
    assert_softmax_close(function, function(sp.csr_array(dense)).toarray(), right)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_is_accurate_down_to_underflow(dtype, target):
    info = np.finfo(dtype)
    x = np.linspace(1.1 * np.log(info.smallest_subnormal), 0, 50_001).astype(dtype)
    pairs = np.stack([np.zeros_like(x), x], axis=1).ravel()
    found = sparse.softmax(rows_of(pairs, [2] * len(x))).data[1::2]
    right = scipy.special.expit(x.astype(np.longdouble))
    right[x < -40] = np.exp(x[x < -40].astype(np.longdouble))
    assert (abs(found - right) <= 4 * np.spacing(right.astype(dtype))).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unshifted_exp_is_accurate(dtype, target):
    x = np.linspace(-60, 60, 20_000).astype(dtype)
    found = sparse.softmax(sp.csr_array(np.stack([x, np.ones_like(x)])), axis=0).data[: len(x)]
    power = np.exp(x.astype(np.longdouble))  # x - 1 would round where longdouble is float64
    right = power / (power + np.exp(np.longdouble(1)))
    assert_allclose(found, right, rtol=4 * np.finfo(dtype).eps)
    assert_array_equal(sparse.softmax(sp.csr_array(x[None]), axis=0).data, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log_is_accurate(dtype, target):
    lengths = np.arange(1, 600)
    x = rows_of(np.ones(lengths.sum(), dtype), lengths)
    right = -np.log(lengths.astype(np.longdouble))
    found = sparse.log_softmax(x).data[x.indptr[:-1]]
    assert_allclose(found, right, rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("axis", [0, 1])
def test_extreme_values_do_not_overflow(dtype, axis, target):
    big = np.finfo(dtype).max
    dense = np.array([[big, -big], [-big, -big]], dtype)
    right = np.array([[1, 0], [0.5, 0.5]])
    found = sparse.softmax(sp.csr_array(dense), axis).toarray()
    assert_array_equal(found, right if axis else right.T)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_error_does_not_grow_with_the_length(form, dtype):
    values = np.full((1, 2_000_000), -2.3, dtype)
    values[0, 0] = 1
    found = sparse.softmax(sp.csr_array(values).asformat(form)).data
    power = np.exp(np.longdouble(values[0, 1] - values[0, 0]))
    right = np.array([1, power]) / (1 + power * (values.size - 1))
    assert_allclose(found[:2], right, rtol=6 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("function", RECTIFIERS)
def test_rectifiers_at_every_length(function, dtype, target, rng):
    for length in [*range(1, 35), 5000]:
        values = rng.choice([-inf, -3.5, 0, 1e-40, 2.5, 6, 9, inf, nan], length).astype(dtype)
        result = function(rows_of(values, [length]))
        assert_array_equal(result.data, RECTIFIERS[function](values), strict=True)


@pytest.mark.parametrize(
    ("slope", "right"), [(0, [0, 0, 3]), (2, [-inf, -4, 3]), (-1, [inf, 2, 3])]
)
def test_any_slope(slope, right):
    assert_array_equal(sparse.leaky_relu(sp.csr_array([[-inf, -2, 3]]), slope).data, right)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64])
def test_integers_give_float64(dtype, form):
    x = sp.coo_array(np.array([[1, 0, 1], [0, 0, 0]], dtype)).asformat(form)
    assert_array_equal(sparse.softmax(x).toarray(), [[0.5, 0, 0.5], [0, 0, 0]], strict=True)
    assert sparse.relu(x).dtype == np.float64


@pytest.mark.parametrize("function, form", with_formats(["csr", "csc", "coo", "bsr", "dia"]))
def test_float16_is_rounded_once(function, form, rng):
    x = sp.coo_array(rng.normal(size=(4, 6)).astype(np.float16).astype(np.float32)).asformat(form)
    right = function(x).data.astype(np.float16)
    x.data = x.data.astype(np.float16)
    assert_array_equal(function(x).data, right, strict=True)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("function", EVERY)
def test_keeps_the_index_width(function, index_type):
    x = sp.csr_array(np.eye(3))
    x.indices, x.indptr = x.indices.astype(index_type), x.indptr.astype(index_type)
    result = function(x)
    assert result.indices.dtype == result.indptr.dtype == index_type
    result.check_format()


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
def test_sums_duplicates_despite_a_stale_flag(form):
    data, indices, indptr = np.array([5.0, 1, -7]), np.array([1, 0, 1]), np.array([0, 3, 3])
    if form == "coo":
        x = sp.coo_array((data, ([0, 0, 0], indices)), shape=(2, 2))
    else:
        data = data.reshape(-1, 1, 1) if form == "bsr" else data
        x = getattr(sp, f"{form}_array")((data, indices, indptr), shape=(2, 2))
    x.has_canonical_format = True
    before = [array.copy() for array in arrays_of(x)]
    assert_array_equal(sparse.relu(x).data.ravel(), [1, 0])
    found = sparse.softmax(x, 0 if form == "csc" else 1).data.ravel()
    assert_allclose(found, scipy.special.softmax([1, -2]))
    for array, copy in zip(arrays_of(x), before, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("order", ["rows", "columns", "shuffled"])
@pytest.mark.parametrize("has_duplicates", [False, True])
def test_coo_keeps_its_order_unless_it_has_duplicates(order, has_duplicates, rng):
    places = np.sort(np.append(np.arange(60), [37] * has_duplicates)).astype(int)
    places = rng.permutation(places) if order == "shuffled" else places
    coords = np.unravel_index(places, (6, 10), order="F" if order == "columns" else "C")
    x = sp.coo_array((rng.uniform(1, 2, len(places)), coords), shape=(6, 10))
    for axis in (0, 1):
        result = sparse.softmax(x, axis)
        assert_array_equal(result.coords, x.toarray().nonzero() if has_duplicates else coords)
        assert result.has_canonical_format == (has_duplicates or order == "rows")
        assert_allclose(result.toarray(), scipy.special.softmax(x.toarray(), axis), rtol=1e-14)


def test_values_outside_a_diagonal_matrix_take_no_part():
    data = np.array([[nan, 1, 1, 9], [1, 0, 1, nan], [7, 7, 7, 7]])
    x = sp.dia_array((data, [1, 0, -5]), shape=(3, 3))
    assert_array_equal(sparse.softmax(x).toarray(), [[0.5, 0.5, 0], [0, 0, 1], [0, 0, 1]])


@pytest.mark.parametrize("form", ["csr", "coo", "dok", "lil", "bsr"])
def test_memory_follows_the_entries(form):
    far = 2**40
    x = sp.csr_array((np.ones(3), [5, far - 1, far - 1], [0, 2, 3]), shape=(2, far))
    if form == "bsr":
        x = sp.bsr_array((x.data.reshape(-1, 1, 1), x.indices, x.indptr), shape=x.shape)
    x = x.asformat(form)
    tracemalloc.start()
    try:
        results = [sparse.softmax(x, axis) for axis in (0, 1)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10**6
    assert_array_equal([r.tocoo().data for r in results], [[1, 0.5, 0.5], [0.5, 0.5, 1]])


def test_a_shape_whose_size_overflows():
    far = 2**62
    coords = np.array([[far, 0, far, far], [3, 3, 3, 3], [far, 1, 1, far]])
    x = sp.coo_array(([0.5, 1, 1, 0.5], tuple(coords)), shape=(far + 1,) * 3)
    results = [sparse.softmax(x, axis) for axis in range(3)]
    assert_array_equal(results[0].coords, [[0, far, far], [3, 3, 3], [1, 1, far]])
    assert_array_equal([r.data for r in results], [[0.5, 0.5, 1], [1, 1, 1], [1, 0.5, 0.5]])


@pytest.mark.parametrize("columns", [3, 2000, 200_000, 2**40])
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1), (np.float64, 1), (np.float64, 30)])
def test_same_bits_for_any_workers(columns, dtype, scale, eager_threads, rng):
    rows = rng.integers(0, 30_000, 200_000) * (rng.random(200_000) < 0.5)
    coords = rows, rng.integers(0, columns, len(rows))
    x = sp.csr_array(
        (rng.normal(0, scale, len(rows)).astype(dtype), coords), shape=(30_000, columns)
    )
    for function, options in [
        (sparse.relu, {}),
        *[(f, {"axis": a}) for f in SOFTMAXES for a in (0, 1)],
    ]:
        serial = function(x, workers=1, **options).data
        for workers in (2, 7):
            assert_array_equal(function(x, workers=workers, **options).data, serial)


def test_calls_from_many_threads(rng):
    x = sp.random_array((2000, 300), density=0.2, format="csr", rng=rng)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda axis: sparse.softmax(x, axis).data, [0, 1] * 4))
    assert_array_equal(results, [sparse.softmax(x, axis).data for axis in (0, 1)] * 4)


@pytest.mark.parametrize(
    ("function", "advice"),
    list(
        zip(EVERY, ["np.maximum", "np.clip", "np.where", "l.softmax", "l.log_softmax"], strict=True)
    ),
)
def test_dense_input_names_the_function_to_use(function, advice):
    with pytest.raises(TypeError, match=advice):
        function(np.eye(2))


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (sparse.softmax, {"axis": 2}, ValueError, "axis 2"),
        (sparse.log_softmax, {"axis": -3}, ValueError, "axis -3"),
        (sparse.softmax, {"axis": None}, TypeError, "axis must be an integer"),
        (sparse.leaky_relu, {"negative_slope": nan}, ValueError, "negative_slope"),
        (sparse.leaky_relu, {"negative_slope": "a"}, TypeError, "negative_slope"),
        (sparse.relu, {"workers": 0}, ValueError, "workers"),
        (sparse.relu, {"device": "abacus"}, ValueError, "device"),
    ],
)
def test_bad_arguments(function, options, error, message):
    with pytest.raises(error, match=message):
        function(sp.csr_array(np.eye(2)), **options)


@pytest.mark.parametrize("form", FORMATS)
def test_complex_values_are_refused(form):
    with pytest.raises(TypeError, match="complex"):
        sparse.relu(sp.coo_array(1j * np.eye(2)).asformat(form))
