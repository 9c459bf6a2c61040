"""The forms in which people hold data, and a call of each public function on such a form.

A form is a function of a clean vector or matrix, in which NaN stands for a null.
"""

import dask
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse as sp

import mathops
import mathops.dask as lazy
from mathops.sklearn import DBSCAN, HDBSCAN, KNeighborsTransformer, RadiusNeighborsTransformer

ROWS = np.array([[0.0, 1, 4], [3, 0, 4], [6, 1, 2], [9, 0, 2], [1, 1, 7], [3, 0, 4]])
NAMES = ["east", "flag", "north"]
SCORES, LABELS, QUERIES = ROWS.T[[0, 2, 1]]


class Wrapped:
    """Has only ``__array__``, as a netCDF variable, which gives a masked array."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class Tensor(Wrapped):
    """Fails to convert as torch's does, if it needs gradients or holds bfloat16."""

    def __init__(self, values, error=None):
        self.values, self.error = values, error

    def __array__(self, dtype=None, copy=None):
        if self.error:
            raise self.error
        return self.values

    def detach(self):
        return Tensor(self.values)


class Quantity(Wrapped):
    """Has units, as pint's: NumPy's functions see metres, and ``__array__`` drops the unit."""

    def __init__(self, values, metres_per_unit=1):
        self.values, self.factor = np.asarray(values), metres_per_unit

    def __array_function__(self, function, types, inputs, options):
        metres = [x.values * x.factor if isinstance(x, Quantity) else x for x in inputs]
        return function(*metres, **options)


def _table(make_column, make_frame, *types):
    """Make a form whose columns take `types` in turn. The second column holds only 0 and 1."""

    def column(values, dtype):
        python_type = bool if "bool" in str(dtype).lower() else int
        return make_column([None if x != x else python_type(x) for x in values.tolist()], dtype)

    def form(x):
        if x.ndim == 1:
            return column(x, types[0])
        chosen = types if x.shape[1] == len(NAMES) else types[:1]
        names = NAMES if x.shape[1] == len(NAMES) else map(str, range(x.shape[1]))
        return make_frame(
            {name: column(x[:, j], chosen[j % len(chosen)]) for j, name in enumerate(names)}
        )

    return form


def _pandas(*types):
    return _table(lambda values, dtype: pd.Series(values, dtype=dtype), pd.DataFrame, *types)


def _polars(*types):
    return _table(lambda values, dtype: pl.Series(values, dtype=dtype), pl.DataFrame, *types)


def _chunked(values, dtype):
    return pa.chunked_array([values[:2], values[2:]], dtype)


def _encoded(values, dtype):
    return _chunked(values, dtype).dictionary_encode()


# These can hold a null.
NULLABLE_TABLES = {
    "pandas floats": _pandas("f8"),
    "pandas nullable": _pandas("Int64", "boolean", "Float64"),
    "pandas arrow": _pandas("int32[pyarrow]", "bool[pyarrow]", "double[pyarrow]"),
    "pandas category": _pandas("category"),
    "polars": _polars(pl.Int64, pl.Boolean, pl.UInt8),
    "polars floats": _polars(pl.Float64),
    "polars integers": _polars(pl.Int16),
    "arrow table": _table(_chunked, pa.table, pa.int64(), pa.bool_(), pa.float64()),
    "arrow batch": _table(pa.array, pa.record_batch, pa.uint8()),
    "arrow dictionary": _table(_encoded, pa.table, pa.int64()),
}
TABLES = NULLABLE_TABLES | {"pandas mixed": _pandas("i8", "bool", "f8")}
FORMS = TABLES | {
    "pandas objects": _pandas(object),
    "pandas repeated names": lambda x: (
        pd.Index(x) if x.ndim == 1 else pd.DataFrame(x, columns=["x"] * x.shape[1], dtype="Float64")
    ),
    "list": np.ndarray.tolist,
    "tuple of rows": tuple,
    "objects": lambda x: x.astype(object),
    "nothing masked": lambda x: np.ma.array(x, mask=False),
    "__array__": Wrapped,
    "tensor": Tensor,
    "list of tensors": lambda x: [Tensor(np.asarray(row)) for row in x] if x.ndim > 1 else list(x),
}
VECTOR_COLUMNS = {
    "pandas arrays": lambda rows: pd.Series([row and np.array(row) for row in rows]),
    "pandas lists": pd.Series,
    "pandas frame": lambda rows: pd.DataFrame({"vector": rows}),
    "pandas arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "polars list": pl.Series,
    "polars array": lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float64, 3)),
    "polars frame": lambda rows: pl.DataFrame({"vector": rows}),
    "arrow list": pa.array,
    "arrow fixed": lambda rows: pa.array(rows, pa.list_(pa.float64(), 3)),
    "arrow table": lambda rows: pa.table({"vector": rows}),
}

# Each call takes two matrices like ROWS, and must use the first. These need numbers.
TWO_SETS = {
    "cdist": lambda A, B: mathops.cdist(A, B, "nan_euclidean"),
    "rowdist": mathops.rowdist,
    "pairwise_distance": mathops.pairwise_distance,
    "kneighbors": lambda A, B: mathops.kneighbors(A, B, k=2),
    "radius_neighbors": lambda A, B: mathops.radius_neighbors(A, B, radius=4),
    "NeighborIndex": lambda A, B: mathops.NeighborIndex(A).kneighbors(B, k=2),
    "NeighborIndex(queries)": lambda A, B: mathops.NeighborIndex(B).radius_neighbors(A, radius=4),
    "distance_histogram": lambda A, B: mathops.distance_histogram(A, B, bins=range(9)),
    "kernel_sums": mathops.kernel_sums,
    "allclose": lambda A, B: mathops.allclose(A, B, atol=9, equal_nan=True),
    "isclose": mathops.isclose,
    "mismatch": mathops.mismatch,
    "dask.cdist": lazy.cdist,
    "dask.kneighbors": lambda A, B: lazy.kneighbors(A, B, k=2),
    "dask.radius_neighbors": lambda A, B: lazy.radius_neighbors(A, B, radius=4),
    "dask.allclose": lambda A, B: lazy.allclose(A, B, atol=9, equal_nan=True),
}
ON_NUMBERS = TWO_SETS | {
    "pdist": lambda A, B: mathops.pdist(A, "nan_euclidean"),
    "linkage": lambda A, B: mathops.linkage(A, "average", "nan_euclidean"),
    "silhouette_samples": lambda A, B: mathops.silhouette_samples(A, QUERIES),
    "farthest_points": lambda A, B: mathops.farthest_points(A, 3, metric="nan_euclidean"),
    "dbscan": lambda A, B: mathops.dbscan(A, 4, min_samples=2),
    "hdbscan": lambda A, B: mathops.hdbscan(A, min_cluster_size=2, metric="nan_euclidean"),
    "sklearn.DBSCAN": lambda A, B: DBSCAN(4, min_samples=2).fit_predict(A),
    "sklearn.HDBSCAN": lambda A, B: HDBSCAN(2).fit_predict(A),
    "dask.pdist": lambda A, B: lazy.pdist(A),
    "sklearn.KNeighborsTransformer": lambda A, B: KNeighborsTransformer().fit_transform(A),
    "sklearn.RadiusNeighborsTransformer": lambda A, B: (
        RadiusNeighborsTransformer(radius=4).fit(A).transform(A)
    ),
}

# Each call takes a form, and applies it to all its arrays.
CALLS = {
    name: lambda form, call=call: call(form(ROWS), form(ROWS[::-1]))
    for name, call in ON_NUMBERS.items()
} | {
    "pdist(w)": lambda form: mathops.pdist(ROWS, w=form(ROWS[0])),
    "radius_neighbors(radius)": lambda form: mathops.radius_neighbors(ROWS, radius=form(SCORES)),
    "sparse.masked_matmul": lambda form: mathops.sparse.masked_matmul(
        form(ROWS), form(ROWS[:3]), sp.csr_array(ROWS)
    ),
    "linkage(condensed)": lambda form: mathops.linkage(form(SCORES), "complete"),
    "silhouette_samples(labels)": lambda form: mathops.silhouette_samples(ROWS, form(QUERIES)),
    "dbscan(sample_weight)": lambda form: mathops.dbscan(ROWS, 4, sample_weight=form(SCORES)),
    "distance_histogram(bins)": lambda form: mathops.distance_histogram(
        ROWS, bins=form(np.sort(SCORES))
    ),
    "distance_histogram(weights)": lambda form: mathops.distance_histogram(
        ROWS, bins=range(9), weights=form(SCORES)
    ),
    "kernel_sums(weights)": lambda form: mathops.kernel_sums(ROWS, weights=form(ROWS)),
    "squareform": lambda form: mathops.squareform(form(SCORES)),
    "unique": lambda form: mathops.unique(form(SCORES), return_inverse=True, return_counts=True),
    "dask.unique": lambda form: lazy.unique(form(SCORES), return_counts=True),
    "positive_negative_pair": lambda form: mathops.positive_negative_pair(
        form(ROWS), form(LABELS), form(QUERIES), weight=form(SCORES), column=0
    ),
    "positive_negative_pair(event)": lambda form: mathops.positive_negative_pair(
        SCORES, LABELS, event=form(QUERIES)
    ),
    "dask.positive_negative_pair": lambda form: lazy.positive_negative_pair(
        form(ROWS), form(LABELS), form(QUERIES), weight=form(SCORES), column=0
    ),
    "condensed_index": lambda form: mathops.condensed_index(12, form(np.arange(6)), 11),
    "condensed_pair": lambda form: mathops.condensed_pair(12, form(np.arange(6))),
}


def plain(result):
    """Turn any result into nested lists of numbers, for `assert_equal`."""
    (result,) = dask.compute(result, scheduler="sync", traverse=isinstance(result, tuple))
    if isinstance(result, tuple):
        return [plain(part) for part in result]
    if sp.issparse(result):
        return plain((result.indptr, result.indices, result.data))
    if isinstance(result, mathops.PairCounts):
        return [result.positive, result.negative, result.neutral]
    if isinstance(result, mathops.Mismatch):
        return list(vars(result).values())
    return result.tolist() if isinstance(result, np.ndarray) else result
