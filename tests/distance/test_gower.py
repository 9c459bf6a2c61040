"""Gower's distance of tables, against a loop over their cells."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
import scipy.sparse as sp
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from mathops import NeighborIndex, cdist, kneighbors, pdist, radius_neighbors, rowdist

CATEGORICAL = [False, True, False, True, True, False]


def draw_table(rng, n, towns):
    cells = {
        "age": rng.integers(18, 90, n).tolist(),
        "town": rng.choice(towns, n).tolist(),
        "dose": (1e9 + rng.random(n)).tolist(),
        "smokes": (rng.random(n) < 0.5).tolist(),
        "ward": rng.choice(towns[::-1], n).tolist(),
        "site": [7.0] * n,
    }
    return {name: [None if rng.random() < 0.2 else x for x in cells[name]] for name in cells}


def by_loop(A, B, w=(1,) * 6, spanned=None):
    spans = [
        0
        if is_category
        else np.ptp([x for t in spanned or (A, B) for x in t[name] if x is not None])
        for name, is_category in zip(A, CATEGORICAL, strict=True)
    ]

    def distance(u, v):
        terms = [
            (weight, a != b if is_category else abs(a - b) / span if span else 0)
            for a, b, weight, span, is_category in zip(u, v, w, spans, CATEGORICAL, strict=True)
            if a is not None and b is not None and weight
        ]
        return np.average([t[1] for t in terms], weights=[t[0] for t in terms]) if terms else nan

    return np.array([[distance(u, v) for v in rows_of(B)] for u in rows_of(A)])


def rows_of(table):
    return list(zip(*table.values(), strict=True))


FORMS = {
    "pandas": lambda table: pd.DataFrame(table).astype({"ward": "category"}),
    "nullable": lambda table: pd.DataFrame(table).convert_dtypes(),
    "objects": lambda table: pd.DataFrame(table, dtype=object),
    "polars": lambda table: pl.DataFrame(table).cast({"ward": pl.Categorical}),
    "arrow": pa.table,
}


@pytest.fixture
def tables(rng):
    return draw_table(rng, 15, ["Oslo", "Bern", "Graz"]), draw_table(
        rng, 40, ["Bern", "Linz", "Oslo"]
    )


@pytest.mark.parametrize("form", FORMS)
def test_frames(form, tables):
    A, B = map(FORMS[form], tables)
    assert_allclose(cdist(A, B, "gower"), by_loop(*tables), rtol=1e-13)
    assert_array_equal(cdist(A, FORMS["polars"](tables[1]), "gower"), cdist(B, A, "gower").T)
    w = [1, 2, 0, 0.5, 0, 3]
    right = by_loop(tables[1], tables[1], w)[np.triu_indices(40, 1)]
    assert_allclose(pdist(B, "gower", w=w), right, rtol=1e-13)


def test_lists_objects_and_one_row(tables):
    right = by_loop(*tables)
    A, B = map(rows_of, tables)
    assert_allclose(cdist(A, np.array(B, object), "gower", categorical=CATEGORICAL), right)
    assert pdist([[1, "a"], [3, "b"], [2, "a"]], "gower", categorical=[False, True])[1] == 0.25
    frame = FORMS["pandas"](tables[1])
    assert_allclose(rowdist(frame, frame.iloc[3], "gower"), by_loop(tables[1], tables[1])[3])


def test_categories_by_name_are_compared_exactly():
    frame = pd.DataFrame({"x": np.float32([0, 1, 4]), "id": [2**60, 2**60 + 1, 2**60]})
    frame["day"] = pd.to_datetime(["2020-01-01"] * 3)
    found = pdist(frame, "gower", categorical=["id", "day"])
    assert_allclose(found, np.float32([1.25, 1, 1.75]) / 3, rtol=1e-6, strict=True)
    other = pl.DataFrame(
        {"x": [0.0], "id": [2.0**60], "day": [pd.Timestamp("2020-01-01").to_pydatetime()]}
    )
    assert cdist(other, frame, "gower", categorical=["id", "day"])[0, 0] == 0
    assert pdist(frame[["id"]], "gower", categorical="id").tolist() == [1, 0, 1]
    assert pdist(np.float16([[0.5], [0.75]]), "gower", categorical=[True]).dtype == np.float16


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranges_of_any_scale(dtype, rng):
    info = np.finfo(dtype)
    X = (rng.uniform(-1, 1, (20, 5)) * [float(info.max), float(info.tiny), 1, 1, 0]).astype(dtype)
    X[:, 2] += 1e-3 / info.eps
    scaled = np.ldexp(X.astype(np.longdouble), -reference.exponent_of(X, axis=0))
    ranges, middle = np.ptp(scaled, axis=0), np.argsort(X[:, 3])[10]
    X[middle, 3] = scaled[middle, 3] = inf  # which has no say in the range
    reference.assert_accurate(pdist(X, "gower"), reference.pdist(scaled, "gower", ranges=ranges))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tables_without_gaps_take_one_sum(dtype, weighted, target, fast_forms, rng):
    for width in 3, 70:
        X = (rng.integers(0, 4, (45, width)) / 3).astype(dtype)
        params = reference.params_for("gower", rng, width, weighted)
        exact = reference.pdist(X, "gower", **params)
        reference.assert_accurate(pdist(X, "gower", **params), exact)
        paired = rowdist(X[:, None], X, "gower", **params)
        assert_array_equal(
            kneighbors(X, X, k=4, metric="gower", **params)[0], np.sort(paired)[:, :4]
        )
    assert "direct of finite_gower" in fast_forms


def test_each_set_of_a_batch_has_its_own_ranges(rng):
    X = rng.integers(0, 9, (3, 6, 4)) * [[[1]], [[2]], [[50]]]
    options = {"categorical": [False, True, False, False]}
    assert_array_equal(pdist(X, "gower", **options), [pdist(x, "gower", **options) for x in X])


def test_searches_and_the_index(tables):
    A, B = FORMS["polars"](tables[0]), FORMS["pandas"](tables[1])
    right = by_loop(*tables, spanned=tables[1:])
    assert_allclose(kneighbors(A, B, k=3, metric="gower")[0], np.sort(right)[:, :3])
    assert radius_neighbors(A, B, radius=0.31, metric="gower").nnz == (right <= 0.31).sum()
    w = [1, 2, 0, 0.5, 1, 3]
    index = NeighborIndex(B, "gower", w=w)
    right = np.sort(by_loop(*tables, w, spanned=tables[1:]))[:, :3]
    for kept in index, pickle.loads(pickle.dumps(index)):
        assert_allclose(kept.kneighbors(A, k=3)[0], right)
        assert_array_equal(kept.kneighbors(k=2), kneighbors(B, k=2, metric="gower", w=w))


def test_dask(tables, rng):
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("mathops.dask")
    A, B = map(FORMS["pandas"], tables)
    assert_allclose(lazy.cdist(A, B, "gower").compute(), by_loop(*tables))
    blocks = da.from_array(np.array(rows_of(tables[1]), object), (9, -1))
    assert_allclose(lazy.cdist(A, blocks, "gower").compute(), by_loop(*tables))
    X = rng.integers(0, 5, (30, 4)) * [1, 0.1, 1e300, 1]
    options = {"categorical": [False, True, False, False], "w": [0, 1, 2, 3]}
    found = lazy.pdist(da.from_array(X, (7, -1)), "gower", **options).compute()
    assert_allclose(found, pdist(X, "gower", **options), rtol=1e-14)


FRAME = pd.DataFrame({"x": [1.0, 2], "town": ["a", "b"]})


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (FRAME, {"categorical": ["city"]}, ValueError, "names 'city', which is not a column of X"),
        (FRAME, {"categorical": []}, TypeError, "column 'town' of X.*put it in categorical"),
        (FRAME, {"categorical": [True]}, ValueError, r"mask of shape \(2,\)"),
        (np.eye(2), {"categorical": [1]}, ValueError, "boolean mask"),
        (FRAME.assign(x=pd.Timestamp(0)), {}, TypeError, "column 'x' of X.*times"),
        (FRAME, {"ranges": [-1, nan]}, ValueError, "ranges must be.*column 0"),
        (FRAME, {"ranges": [1]}, ValueError, "ranges must have shape"),
        (1.0, {}, ValueError, "X must hold rows"),
        (sp.csr_array((2, 10**12)), {}, MemoryError, "dense table"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_errors(X, options, error, message):
    with pytest.raises(error, match=message):
        pdist(X, "gower", **options)
