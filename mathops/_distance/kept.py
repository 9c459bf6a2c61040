"""One set of rows that is read once, and later compared with many other sets."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mathops._base.byte_passes import copy_numbers
from mathops._base.frames import column_names, is_frame
from mathops._base.names import match_names, names_of
from mathops._base.validation import is_sparse
from mathops._sparse_input.read import read_rows

from .checks import check_values, needs_check
from .estimate import check_observations
from .labels import check_latitude_first, match_columns, read_unit
from .metrics import Metric
from .packed import WIDER_WORDS, check_packed
from .pairs import Pairs, apply_parameters
from .parameters import CallableMetric, MetricLike, choose_metric, copy_parameters
from .reading import read_dtype, read_pairs, read_side, reads_tables, rows_of, without_objects
from .rows import Rows, keep_columns, scale_columns
from .run import complete, with_estimate
from .tables import Coding, read_tables
from .values import encode


class Labels(NamedTuple):
    """The column names, unit and category codes of the caller's X."""

    columns: list[Any] | None
    unit: str | None
    coding: Coding | None


class KeptRows:
    """The rows of a `NeighborIndex`: an immutable copy of X, with V, VI or ranges from X alone.

    A pickle stores `matrix`, `metric`, `params`, `dtype` and `labels`. Passing `labels` means that
    X is such a stored matrix. An older version may have stored values that are now refused. They
    are accepted here, so that the pickle opens, and a search raises the error.

    `pairs` has X on both sides, and has been through `complete`.
    """

    def __init__(
        self,
        X: Any,
        metric: MetricLike,
        params: dict[str, Any],
        dtype: DTypeLike | None,
        workers: int | None,
        labels: Labels | None = None,
    ) -> None:
        chosen, params = choose_metric(metric, params)
        is_named, is_stored = isinstance(chosen, Metric), labels is not None
        self.chosen = chosen
        self.metric = chosen.stored_name if isinstance(chosen, Metric) else chosen.function
        if labels is None:
            X, params, dtype, labels = _read_labels(X, chosen, params, dtype, workers)
        matrix = _own_copy(read_side(X, "X", "matrix", chosen), dtype, is_named, workers)
        self.shape, self.description, self.parts = matrix.shape, _describe(matrix), [matrix]
        if labels.columns is not None and len(labels.columns) != self.shape[1]:
            labels = labels._replace(columns=None)  # it names one column of vectors
        if labels.coding is not None:
            labels = labels._replace(coding=labels.coding._replace(empty=_empty(matrix)))
        self.labels, self.params = labels, copy_parameters(params, chosen)

        def read(X: Any) -> Pairs:
            arguments = self.metric, self.params, dtype, workers
            return read_pairs("matrix", {"X": X}, *arguments, is_search=True)

        self.refusal = _refusal(matrix, read(matrix[:0])) if is_stored and is_named else None
        pairs = read(matrix if self.refusal is None else matrix[:0])
        pairs = pairs._replace(unit=labels.unit or pairs.unit)
        self.dtype, self.is_sparse = pairs.result_type, pairs.b.is_sparse

        # What has been done to X, and so must be done to each other set.
        self.query_type = self.kept_columns = self.rescale = None
        self.given_metric, self.true_byte = pairs.metric, 0
        if is_named:
            self.query_type, self.kept_columns = pairs.arithmetic, pairs.metric.kept_columns
            if pairs.b.dtype == np.uint8:
                self.true_byte = check_values(pairs.b.data, "X", pairs.metric, self.dtype, workers)
            is_as_stored = pairs.b.data is matrix and np.can_cast(matrix.dtype, pairs.arithmetic)
            pairs = apply_parameters(pairs)
            if is_as_stored and self.kept_columns is not None:  # so that no column is held twice
                self.parts = [pairs.b.data, keep_columns(matrix, ~self.kept_columns)]
        if pairs.metric.needs_estimate and pairs.count_b:
            pairs, self.rescale = with_estimate(pairs, workers)
        self.pairs = complete(pairs, workers) if pairs.count_b else pairs

    @property
    def matrix(self) -> Any:
        """X is held in `parts`: whole, or as its columns that count and those of weight 0."""
        if len(self.parts) == 1 or self.kept_columns is None:
            return self.parts[0]
        whole = np.empty(self.shape, self.parts[0].dtype)
        whole[:, self.kept_columns], whole[:, ~self.kept_columns] = self.parts
        return whole

    @property
    def takes_plain_rows(self) -> bool:
        """Tell whether numeric queries need only `check_query` and a cast to `dtype`."""
        is_unchanged = self.kept_columns is None and self.rescale is None
        return is_unchanged and self.query_type == self.dtype

    def needs_check(self, dtype: np.dtype[Any]) -> bool:
        """Tell whether `check_query` could refuse any rows of this type."""
        return isinstance(self.chosen, Metric) and needs_check(self.chosen, dtype)

    def check_query(self, matrix: Any, workers: int | None = 1) -> None:
        """Refuse values that the metric would misread, in a dense or `Compressed` matrix."""
        if self.query_type is not None:
            metric, dtype = self.given_metric, self.query_type
            check_values(matrix, "XA", metric, dtype, workers, true_byte=self.true_byte)

    def pairs_with(self, XA: Any, workers: int | None) -> Pairs:
        """Pair other rows with the kept ones; or, for None, those with themselves."""
        if self.refusal is not None:
            raise ValueError(f"{self.refusal}. The index was saved with these rows; build it again")
        kept = self.pairs.b.borrowed()
        if XA is None:
            return self.pairs.with_sides(kept, kept)
        pairs = self.pairs.with_sides(self._read(XA, workers), kept)
        return pairs if type(XA) is np.ndarray else pairs._replace(unit=self._unit_with(XA))

    def _unit_with(self, XA: Any) -> str | None:
        unit = read_unit({"XA": XA}, self.chosen, {})
        if None not in (unit, self.pairs.unit) and unit != self.pairs.unit:
            raise ValueError(
                f"XA is in {unit} but the index in {self.pairs.unit}; convert it to that unit"
            )
        return self.pairs.unit or unit

    def _read(self, XA: Any, workers: int | None) -> Rows:
        x = match_names({"XA": XA}, {"the index": self.labels.columns})["XA"]
        check_latitude_first(x, self.chosen)
        try:
            if self.labels.coding is not None:
                x = read_tables({"XA": x}, self.params, workers, self.labels.coding).inputs["XA"]
            x = read_side(x, "XA", "matrix", self.chosen)
        except TypeError as error:
            raise TypeError(f"{error}; the index holds {self.description}") from None
        if is_sparse(x) != self.is_sparse:
            cure = "scipy.sparse.csr_array(XA)" if self.is_sparse else "XA.toarray()"
            raise TypeError(
                f"XA has {_describe(x)}, but the index holds {self.description}; pass {cure}"
            )
        if x.shape[1:] != self.shape[1:]:
            bit_count, hint = self.params.get("packed_bits"), ""
            if x.shape[-1] == bit_count:
                hint = ". Pack the queries too, with np.packbits(XA, axis=-1)"
            elif bit_count is not None and x.dtype != np.uint8:
                hint = f". {WIDER_WORDS}"
            raise ValueError(
                f"XA must have shape (m, {self.shape[1]}): it has {_describe(x)}, "
                f"but the index holds {self.description}{hint}"
            )
        rows = rows_of(x, "XA", workers)
        if self.query_type is None:
            return rows
        if self.pairs.metric.packed_bits is not None:
            try:
                check_packed(rows, "XA", self.pairs.metric.packed_bits)
            except TypeError as error:
                raise TypeError(f"{error}; the index holds {self.description}") from None
        self.check_query(rows.data, workers)
        if self.pairs.metric.codebook is not None:
            rows = encode(rows, self.pairs.metric.codebook, workers)[0]
        elif rows.dtype.hasobject:
            rows = Rows(without_objects(rows.data))
        rows = rows.narrowed(self.query_type)
        if self.kept_columns is not None:
            rows = Rows(keep_columns(rows.data, self.kept_columns))
        return rows if self.rescale is None else Rows(scale_columns(rows.data, self.rescale))


def _read_labels(
    X: Any,
    metric: Metric | CallableMetric,
    params: dict[str, Any],
    dtype: DTypeLike | None,
    workers: int | None,
) -> tuple[Any, dict[str, Any], DTypeLike | None, Labels]:
    """Separate X from its labels, and put the parameters in the order of its columns."""
    unit, coding = read_unit({"X": X}, metric, params), None
    columns = column_names(X) if is_frame(X) else names_of(X)
    inputs, params = match_columns({"X": X}, params, metric=metric)
    if reads_tables(metric):
        # Codes are in order of appearance, so reading them again leaves them as they are.
        inputs, params, own_type, coding = read_tables(inputs, params, workers)
        dtype = own_type if dtype is None else dtype
    return inputs["X"], params, dtype, Labels(columns, unit, coding)


def _refusal(matrix: Any, no_pairs: Pairs) -> str | None:
    rows = rows_of(matrix, "X", None).data
    try:
        check_values(rows, "X", no_pairs.metric, no_pairs.arithmetic, None)
        if no_pairs.metric.needs_estimate and not no_pairs.metric.definition.reads_tables:
            check_observations(rows, no_pairs.metric)
    except ValueError as error:
        return str(error)
    return None


def _empty(table: NDArray[Any]) -> frozenset[int]:
    places = np.flatnonzero(np.isnan(table[:1]).all(axis=0)).tolist()
    return frozenset(place for place in places if np.isnan(table[:, place]).all())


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
            if x.dtype == stored_type and x.flags.c_contiguous and not x.dtype.hasobject:
                return copy_numbers(np.asarray(x), workers)
            return np.array(x, stored_type, order="C")
        rows = read_rows(x, "X", workers)
        # SciPy has no sparse float16.
        data = rows.data.astype(np.float32 if stored_type == np.float16 else stored_type)
    return rows._replace(
        data=data, indices=rows.indices.copy(), indptr=rows.indptr.copy()
    ).to_scipy()
