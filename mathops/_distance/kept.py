"""One set of rows that is read once, to meet many other sets later."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mathops._base.frames import column_names, is_frame, warn_if_names_reordered, warn_if_reordered
from mathops._base.validation import is_sparse
from mathops._sparse_input.read import read_rows

from .packed import check_packed
from .pairs import (
    Pairs,
    apply_parameters,
    read_dtype,
    read_pairs,
    read_side,
    read_unit,
    reads_tables,
    rows_of,
)
from .parameters import CallableMetric, MetricLike, choose_metric, copy_parameters
from .rows import Rows, keep_columns, scale_columns
from .run import complete, with_estimate
from .tables import Categories, read_tables
from .values import encode


class KeptRows:
    """A copy of X under a metric whose estimates come from X alone. It never changes.

    `matrix`, `metric`, `params`, `dtype`, `columns` and `categories` are all that it takes to make
    it again. `pairs` has X on both sides, completed.
    """

    def __init__(
        self,
        X: Any,
        metric: MetricLike,
        params: dict[str, Any],
        dtype: DTypeLike | None,
        workers: int | None,
        columns: list[Any] | None = None,
        categories: Categories | None = None,
    ) -> None:
        chosen, params = choose_metric(metric, params)
        self.chosen = chosen
        is_named = not isinstance(self.chosen, CallableMetric)
        self.metric = chosen.function if isinstance(chosen, CallableMetric) else chosen.name
        self.columns = column_names(X) if is_frame(X) else columns
        warn_if_reordered({"X": X} | params)
        unit = read_unit({"X": X}, chosen)
        if reads_tables(chosen) and categories is None:
            # Codes are in order of appearance, so reading them again leaves them as they are.
            encoded, params, own_type, categories = read_tables({"X": X}, params, workers)
            X, dtype = encoded["X"], own_type if dtype is None else dtype
        self.categories = categories
        given = read_side(X, "X", "matrix", self.chosen)
        self.matrix = _own_copy(given, dtype, is_named, workers)
        self.params = copy_parameters(params, self.chosen)
        pairs = read_pairs(
            "matrix", {"X": self.matrix}, self.metric, self.params, dtype, workers, is_search=True
        )._replace(unit=unit)
        self.dtype, self.is_sparse = pairs.result_type, pairs.b.is_sparse

        # What has been done to X, and so must be done to each other set.
        self.query_type = self.kept_columns = self.rescale = None
        if is_named:
            self.query_type = pairs.arithmetic
            self.kept_columns = pairs.metric.kept_columns
            pairs = apply_parameters(pairs)
        if pairs.metric.needs_estimate and pairs.count_b:
            pairs, self.rescale = with_estimate(pairs, workers)
        self.pairs = complete(pairs, workers) if pairs.count_b else pairs

    @property
    def takes_plain_rows(self) -> bool:
        """Tell whether dense numbers need only a cast to `dtype` to meet the kept rows."""
        is_unchanged = self.kept_columns is None and self.rescale is None
        return is_unchanged and self.query_type == self.dtype

    def pairs_with(self, XA: Any, workers: int | None) -> Pairs:
        """Pair other rows with the kept ones; or, for None, those with themselves."""
        kept = self.pairs.b.borrowed()
        return self.pairs.with_sides(kept if XA is None else self._read(XA, workers), kept)

    def _read(self, XA: Any, workers: int | None) -> Rows:
        if self.columns is not None:
            warn_if_names_reordered("the index", self.columns, "XA", column_names(XA))
        x = XA
        try:
            if self.categories is not None:
                x = read_tables({"XA": XA}, self.params, workers, self.categories).inputs["XA"]
            x = read_side(x, "XA", "matrix", self.chosen)
        except TypeError as error:
            raise TypeError(f"{error}; the index holds {self.describe()}") from None
        if is_sparse(x) != self.is_sparse:
            cure = "scipy.sparse.csr_array(XA)" if self.is_sparse else "XA.toarray()"
            raise TypeError(
                f"XA has {_describe(x)}, but the index holds {self.describe()}; pass {cure}"
            )
        if x.shape[1:] != self.matrix.shape[1:]:
            raise ValueError(
                f"XA must have shape (m, {self.matrix.shape[1]}): it has {_describe(x)}, "
                f"but the index holds {self.describe()}"
            )
        rows = rows_of(x, "XA", self.chosen, workers)
        if self.query_type is None:
            return rows
        if self.pairs.metric.packed_bits is not None:
            try:
                check_packed(rows, "XA", self.pairs.metric.packed_bits)
            except TypeError as error:
                raise TypeError(f"{error}; the index holds {self.describe()}") from None
        if self.pairs.metric.codebook is not None:
            rows = encode(rows, self.pairs.metric.codebook, workers)[0]
        rows = rows.narrowed(self.query_type)
        if self.kept_columns is not None:
            rows = Rows(keep_columns(rows.data, self.kept_columns))
        return rows if self.rescale is None else Rows(scale_columns(rows.data, self.rescale))

    def describe(self) -> str:
        return _describe(self.matrix)


def _describe(x: Any) -> str:
    return f"{'sparse' if is_sparse(x) else 'dense'} {x.dtype} rows of shape {x.shape}"


def _own_copy(x: Any, dtype: DTypeLike | None, is_named: bool, workers: int | None) -> Any:
    """Copy into the plainest layout, and drop the digits that the arithmetic will not read."""
    if x.ndim != 2:
        raise ValueError(f"X must have shape (n, d), got {x.shape}")
    stored_type = x.dtype if x.dtype.isnative else x.dtype.newbyteorder("=")
    if is_named and dtype is not None and x.dtype.kind == "f":
        wanted = np.promote_types(read_dtype(dtype), np.float32)
        stored_type = min(stored_type, wanted, key=lambda t: t.itemsize)
    with np.errstate(over="ignore", under="ignore"):
        if not is_sparse(x):
            return np.array(x, stored_type, order="C")
        rows = read_rows(x, "X", workers)
        # SciPy has no sparse float16.
        data = rows.data.astype(np.float32 if stored_type == np.float16 else stored_type)
    return rows._replace(
        data=data, indices=rows.indices.copy(), indptr=rows.indptr.copy()
    ).to_scipy()
