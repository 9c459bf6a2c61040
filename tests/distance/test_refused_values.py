"""Values that a metric would misread are refused by every function, and each hint cures them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
import scipy.sparse as sp
from entry_points import (
    ALL,
    CLUSTERING,
    HISTOGRAM,
    PDIST,
    SEARCHING,
    STORING,
    TRANSFORMER,
    TWO_SETS,
    each,
    lazy,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import mathops
from mathops._distance.integer_scans import are_small, joined_bits, smallest_true_byte
from mathops._distance.metrics import METRICS

BITS = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0], [1, 1, 1]])
PLACES = np.array([[np.pi / 2, 2 * np.pi], [-1.571, -3], [0.3, -6.2832], [0.5, 1]])
TIMES = 1_700_000_000_000_000_000 + np.array([[0, 0], [256, 0], [1024, 0], [10, 0]])
SUBTRACTING = [name for name, metric in METRICS.items() if metric.subtracts]


def changed(X, value, dtype=None, column=1):
    X = X.astype(dtype or X.dtype)
    X[2, column] = value
    return X


def assert_refused(call, good, bad, message, **options):
    """Give the bad rows as each set that the function has."""
    with pytest.raises(ValueError, match=message):
        call(good, bad, **options)
    if call in TWO_SETS.values():
        with pytest.raises(ValueError, match=message):
            call(bad, good, **options)


@each(ALL | TRANSFORMER)
def test_degrees(call):
    for dtype in np.float16, np.float32, np.float64:
        assert np.isfinite(call(*[PLACES.astype(dtype)] * 2, metric="haversine")).all()
    for bad in changed(PLACES, 1.572, column=0), changed(PLACES, -6.3), changed(BITS[:, :2], 32):
        assert_refused(call, PLACES, bad, "row 2 .* beyond .*order.*radians", metric="haversine")


@each(ALL | TRANSFORMER)
def test_large_integers(call):
    assert_refused(call, TIMES - TIMES[0], TIMES, "row 3 .*subtract one offset")
    exact = changed(TIMES, TIMES[0, 0] + 512, column=0)[[0, 1, 2, 2]]  # multiples of float64's step
    assert_array_equal(call(exact, exact), call(exact - TIMES[0], exact - TIMES[0]))
    ids = np.c_[TIMES[:, 0], BITS]
    assert_array_equal(call(ids, ids, w=[0, 1, 1, 1]), call(BITS, BITS))


@pytest.mark.parametrize("metric", SUBTRACTING)
def test_large_integers_under_each_metric_that_subtracts(metric):
    with pytest.raises(ValueError, match="offset"):
        mathops.pdist(TIMES + BITS[:, :2], metric)


LARGE = {
    "negative": lambda x: -np.array([x]).T,
    "uint64": lambda x: np.array([x], np.uint64).T + np.uint64(2**63),
    "strided": lambda x: np.array([x, x], ">i8").T[:, :1],
    "sparse": lambda x: sp.csr_array(np.array([x]).T),
    "list": lambda x: [[value, 0.5] for value in x],
    "beyond 64 bits": lambda x: [[value + 2**64] for value in x],
    "pandas": lambda x: pd.DataFrame({"t": x, "y": 0.5}),
    "null": lambda x: pd.DataFrame({"t": [*x, None]}, dtype="Int64"),
    "polars": lambda x: pl.DataFrame({"t": x, "y": 0.5}),
    "arrow": lambda x: pa.table({"t": [*x, None]}),
}


@pytest.mark.parametrize("form", LARGE.values(), ids=LARGE)
def test_large_integers_as_they_are_held(form):
    bad, good = form([2**60, 2**60 + 1]), form([2**60, 2**60 + 2**13])
    for metric, right in ("cityblock", 2**13), ("gower", 1 / np.shape(good)[1]):
        assert mathops.pdist(good, metric)[0] == right
        index = mathops.NeighborIndex(good, metric)
        assert index.kneighbors(good, k=2)[0][0, 1] == right
        for call in lambda: mathops.pdist(bad, metric), lambda: index.kneighbors(bad, k=1):  # noqa: B023
            with pytest.raises(ValueError, match=r"row 1 .*offset"):
                call()
    if not sp.issparse(bad):
        with pytest.raises(ValueError, match="offset"):
            mathops.pairwise_distance(bad, good)


def test_large_integers_where_they_do_no_harm():
    assert_allclose(mathops.pdist(TIMES[2:] * [1, -1], "cosine"), 0, atol=1e-30)
    table = pd.DataFrame({"id": TIMES[:, 0], "x": [0.5, 1, 2, 4]})
    for metric in "cityblock", "gower":
        assert_array_equal(
            mathops.pdist(table, metric, w=[0, 1]), mathops.pdist(table[["x"]], metric)
        )
    if np.finfo(np.longdouble).nmant >= 63:
        assert mathops.pdist(TIMES, dtype=np.longdouble)[2] == 10


@each(ALL | TRANSFORMER)
@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f8"])
def test_tanimoto_of_counts(call, dtype):
    good, bad = BITS.astype(dtype), changed(BITS, 3, dtype)
    assert_refused(call, good, bad, "row 2 .* has 3.*packed_bits.*bool", metric="tanimoto")
    options = {"metric": "Tanimoto", "w": [1, 0, 1]}
    assert_array_equal(call(good, bad, **options), call(good, good, **options))


@each(ALL | TRANSFORMER)
@pytest.mark.parametrize("metric", ["jaccard", "dice", "yule"])
def test_packed_bytes(call, metric):
    good = BITS.astype(np.uint8)
    assert_refused(call, good, changed(good, 240), "packed_bits.*bool", metric=metric)
    if metric != "dice":
        assert_array_equal(
            call(255 * good, 255 * good, metric=metric), call(good, good, metric=metric)
        )


@each(TWO_SETS)
def test_packed_bytes_with_one_value_in_each_set(call):
    A, B = np.full((2, 1), 240, np.uint8), np.full((2, 1), 15, np.uint8)
    assert_refused(call, A, B, "packed_bits", metric="jaccard")


@each(SEARCHING | CLUSTERING | HISTOGRAM)
def test_dice_beyond_shares_has_no_order(call):
    for bad in changed(BITS, 3), changed(BITS, -0.5, float):
        assert_refused(
            call, BITS, bad, r"row 2 .*outside \[0, 1\].*packed_bits.*bool", metric="dice"
        )
    assert np.isfinite(call(BITS / 2, BITS / 2, metric="dice")).all()


@each(STORING | PDIST)
@pytest.mark.parametrize("metric", ["dice", "jaccard"])
def test_counts_stay_scipys(call, metric):
    counts = BITS * [3, 1, 2]
    right = call(counts, counts[::-1], metric=lambda u, v: distance.cdist([u], [v], metric)[0, 0])
    assert_allclose(call(counts, counts[::-1], metric=metric), right)


@each(ALL)
def test_missing_truths(call):
    nulls = pd.DataFrame(changed(BITS, np.nan, float)).astype("boolean")
    for bad in changed(BITS, np.nan, "f2"), np.asfortranarray(changed(BITS, np.nan, "f4")), nulls:
        assert_refused(call, BITS, bad, "row 2 of .* has NaN or a null", metric="jaccard")
    options = {"metric": "jaccard", "w": [1, 0, 1]}
    assert_array_equal(call(nulls, nulls, **options), call(BITS, BITS, **options))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, sp.coo_array])
@pytest.mark.parametrize("metric", reference.BOOLEAN)
def test_the_row_with_a_missing_truth_is_named(metric, storage):
    bad = storage(changed(BITS, np.nan, float))
    with pytest.raises(ValueError, match="row 2 of X has NaN"):
        mathops.pdist(bad, metric)


def test_dask_names_the_row_in_the_whole_array():
    da = pytest.importorskip("dask.array")
    bad = np.vstack([BITS, BITS, changed(BITS, np.nan, float)])
    for blocks in da.from_array(bad, (3, 2)), da.from_array(bad, (3, -1)).map_blocks(sp.csr_array):
        with pytest.raises(ValueError, match="row 10 of XB has NaN"):
            lazy("cdist", BITS, blocks, metric="jaccard")


def test_one_query_of_an_index_is_checked(rng):
    words = sp.random_array((3000, 700), density=0.01, rng=rng).tocsr()
    query = sp.csr_array(([1, np.nan], ([0, 0], [3, 5])), (1, 700))
    for index, bad, message in [
        (mathops.NeighborIndex(rng.random((20_000, 2))), TIMES[3:], "offset"),
        (mathops.NeighborIndex(rng.random((20_000, 2)), "haversine"), np.array([[0, 9.0]]), "2 pi"),
        (mathops.NeighborIndex(words, "jaccard"), query, "NaN"),
        (mathops.NeighborIndex(words > 0, "tanimoto"), words[:1], "only 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            index.kneighbors(bad, k=1)


@each(STORING | PDIST)
def test_float16_overflows(call):
    A, B = np.float16([[0, 0], [1, 1]]), np.float16([[300, 300], [0, 0]])
    with pytest.raises(ValueError, match=r"float16; pass dtype=np\.float32"):
        call(A, B, metric="sqeuclidean")
    assert call(A, B, metric="sqeuclidean", dtype=np.float32).max() == 180_000
    B[0] = np.inf
    assert call(A, B, metric="sqeuclidean").max() == np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.longdouble])
def test_float16_overflows_in_any_place(eager_threads, dtype):
    X, out = np.zeros((300, 1), dtype), np.empty((300, 2), np.float16)
    X[211] = 65519
    assert mathops.cdist(X, X[:2], out=out, workers=3).max() == 65504
    X[211] = 65520
    with pytest.raises(ValueError, match="dtype"):
        mathops.cdist(X, X[:2], out=out, workers=3)
    with pytest.raises(ValueError, match="dtype"):
        mathops.pairwise_distance(np.float16([6e4]), np.float16([-6e4]))


def test_hints_for_fingerprints(rng):
    bits = rng.random((5, 128)) < 0.3
    packed, right = np.packbits(bits, axis=1), mathops.pdist(bits, "tanimoto")
    words, options = packed.view(np.uint64), {"metric": "tanimoto", "packed_bits": 128}
    index = mathops.NeighborIndex(packed, **options)
    for call in lambda x: mathops.pdist(x, **options), lambda x: index.kneighbors(x, k=1):
        with pytest.raises(ValueError, match=r"np\.ascontiguousarray\(words\)\.view\(np\.uint8\)"):
            call(words)
    assert_array_equal(mathops.pdist(np.ascontiguousarray(words).view(np.uint8), **options), right)
    for kind in list, pd.Series, pl.Series:
        column = kind([bytes(row) for row in packed])
        with pytest.raises(TypeError, match=r"np\.frombuffer\(b''\.join\(column\), np\.uint8\)"):
            mathops.pdist(column, **options)
        rows = np.frombuffer(b"".join(column), np.uint8).reshape(len(column), -1)
        assert_array_equal(mathops.pdist(rows, **options), right)
    for unpacked in bits, bits.astype(np.uint8):
        with pytest.raises(ValueError, match=r"np\.packbits\(XA, axis=-1\)"):
            index.kneighbors(unpacked, k=1)
    with pytest.raises(TypeError, match="Row 5 has a missing value"):
        mathops.pdist(pd.Series([*packed, None]), **options)


@pytest.mark.parametrize("number", [16, 2.0, np.int64(40)])
def test_a_number_is_no_metric_of_an_index(number):
    with pytest.raises(TypeError, match=f"p={number}.*no leaf size"):
        mathops.NeighborIndex(BITS, number)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("size", [1, 33, 32_769, 100_003])
def test_integer_scans(eager_threads, rng, dtype, size):
    info, values = np.iinfo(dtype), rng.integers(0, 8, size).astype(dtype)
    for last in 64, info.max, info.min, 2**53 - 1, 2**53, -(2**53), -(2**53) - 1:
        values[-1] = last = min(max(last, info.min), info.max)
        for view in values, values[::-1]:
            assert are_small(view, 3) == (-(2**53) <= last < 2**53)
            assert joined_bits(view, 3) == np.bitwise_or.reduce(values.view(f"u{values.itemsize}"))
            if dtype == "u1":
                assert smallest_true_byte(view, 3) == min({*values.tolist(), 256} - {0})


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_bad_value_among_many(eager_threads, rng, dtype, order):
    X = np.asarray(rng.random((2001, 35)) < 0.5, dtype, order)
    for metric, value in ("yule", np.nan), ("tanimoto", 0.5), ("dice", 1.5), ("dice", -0.5):
        X[-1, -1] = 1
        assert mathops.kneighbors(X[:1], X, k=1, metric=metric, workers=3)[1] == 0
        X[-1, -1] = value
        with pytest.raises(ValueError, match="row 2000 of XB"):
            mathops.kneighbors(X[:1], X, k=1, metric=metric, workers=3)
