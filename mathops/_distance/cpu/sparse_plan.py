"""Chooses how to compute a metric on sparse rows. ``sparse_source.pyx`` has the method."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT32, FLOAT64
from mathops._distance.metrics import Metric
from mathops._distance.pairs import Pairs
from mathops._distance.rows import Rows
from mathops._grouping.arrays import unique_along
from mathops._grouping.types import Request
from mathops._sparse_input.read import from_canonical
from mathops._sparse_input.types import Compressed

from . import tuning
from .engine import Kernel, Source
from .prepare import survey
from .sparse_source import SparseSource, row_totals
from .spec import Form, KernelSpec, direct_spec

# An overlap has at most 200 roundings of S(x) + S(y), since longer sums are compensated.
# Divided by the guard, that is within the tolerance.
GUARD = 1 / 4
FLOAT32_GUARD = 2.0**-12  # the sums are in float64, with digits to spare
LARGEST_SQUARED_NORM = 2.0**400  # the cosine form multiplies two of them

_POWER_OVERLAPS = {
    "square": "product",
    "absolute": "absolute",
    "cube": "power",
    "whole_power": "power",
    "real_power": "power",
    "largest": "largest",
    "nonzero": "unequal",
}


def goes_dense(pairs: Pairs) -> bool:
    """Tell whether to expand the sparse sides, which must take memory like that of the input."""
    definition, sides, width = pairs.metric.definition, (pairs.a, pairs.b), pairs.a.width
    held = sum(len(rows.data.data) if rows.is_sparse else rows.data.size for rows in sides)
    needed = sum(len(rows) * width for rows in sides if rows.is_sparse)
    if definition.needs_matrix:
        held = max(4 * held, width**2, tuning.SMALL_DENSE_VALUES)
    if definition.columns is not None:
        return True
    if pairs.arithmetic.itemsize > 8:
        if needed > held:
            raise TypeError("sparse distances have no longdouble arithmetic; pass dtype=np.float64")
        return True
    is_fixed = pairs.layout == "paired" and pairs.a.is_sparse and pairs.b.is_sparse
    return needed <= held and not is_fixed


def to_dense(rows: Any) -> NDArray[Any]:
    return rows.dense_rows(0, rows.shape[0]) if isinstance(rows, Compressed) else rows


def _to_sparse(rows: Any) -> Compressed:
    if isinstance(rows, Compressed):
        return rows
    is_stored = rows != 0
    indptr = np.concatenate([[0], np.cumsum(is_stored.sum(axis=1))], dtype=np.int64)
    return Compressed(
        rows[is_stored], np.flatnonzero(is_stored) % rows.shape[1], indptr, rows.shape
    )


def sparse_source(pairs: Pairs, workers: int | None, is_reproducible: bool) -> Source:
    """Every choice but that of the form "scaled_dot" leaves each pair the bits of paired rows."""
    definition: Metric = pairs.metric.definition
    pairs = pairs.map_rows(lambda rows: _as_floats(_to_sparse(rows), definition), "sparse floats")
    width, entries = pairs.a.width, len(pairs.a.data.data) + len(pairs.b.data.data)
    threads = thread_count(workers, entries * tuning.SPARSE_PASS_NANOSECONDS)
    spec = direct_spec(pairs.metric, FLOAT64, width)
    if definition.preparation == "simplex":  # scale the rows to sum to 1, not to the width
        spec = spec._replace(total=1, divisor=spec.divisor / width)
    if definition.planner in ("scale_free", "bray_curtis"):
        values = survey([matrix.data[np.newaxis] for matrix in pairs.matrices], threads)
        if (factor := values.overflow_guard(FLOAT64, entries)) != 1:
            pairs = pairs.map_rows(lambda rows: rows._replace(data=rows.data * factor))

    a, b = pairs.a.data, pairs.b.data
    if spec.half_box is not None and spec.weights is None and spec.half_box.strides == (0,):
        a, b = _drop_empty_columns(a, b, threads)  # all have the same period
        spec = spec._replace(half_box=spec.half_box[: a.shape[1]])
    preparation = "wrap" if spec.half_box is not None else definition.preparation
    if preparation == "unit" and definition.planner == "angle" and spec.weights is None:
        preparation = "squared_norm"  # whole numbers then stay whole, and their ties exact
    least_weight = 1 if spec.weights is None else float(spec.weights.min(initial=np.inf))

    overlap = _choose_overlap(definition, spec, pairs, threads)
    kernel = Kernel(_with_form(spec, overlap, pairs, is_reproducible))
    source = SparseSource(kernel, a, b, width, least_weight, preparation)
    source.is_reproducible = kernel.spec.form.name != "scaled_dot"
    if overlap is not None:
        _add_overlaps(source, pairs, kernel, overlap, threads)
    return source


def _as_floats(rows: Compressed, definition: Metric) -> Compressed:
    if definition.reads_truth:
        return rows._replace(data=(rows.data != 0).astype(FLOAT32))
    return rows if rows.dtype == FLOAT32 else rows.astype(FLOAT64)


def _choose_overlap(definition: Metric, spec: KernelSpec, pairs: Pairs, threads: int) -> str | None:
    """Name the metric's overlap, or None if its rows must be merged."""
    if spec.half_box is not None or spec.p < 0:
        return None
    if math.isnan(spec.total):  # a NaN variance spoils even pairs that lack its column
        return None
    if definition.overlap == "power":
        return _POWER_OVERLAPS.get(spec.core)
    if definition.overlap == "truth" and spec.weights is not None:  # its counts would cancel
        return None
    if definition.overlap == "truth" and not definition.reads_truth:
        values = survey([matrix.data[np.newaxis] for matrix in pairs.matrices], threads)
        return "truth" if values.are_binary else None
    return definition.overlap


def _with_form(
    spec: KernelSpec, overlap: str | None, pairs: Pairs, is_reproducible: bool
) -> KernelSpec:
    guard = FLOAT32_GUARD if pairs.arithmetic == FLOAT32 else GUARD
    if overlap is None:
        form = Form("deferred")
    elif overlap in ("largest", "truth"):
        form = Form("guarded" if overlap == "largest" else "counts")
    elif spec.value == "angle":
        first_values = [matrix.data[np.newaxis, :64] for matrix in pairs.matrices]
        may_tie = pairs.metric.definition.preparation == "unit" and survey(first_values, 1).is_whole
        keeps_ratios = may_tie or is_reproducible or pairs.layout == "paired"
        form = Form("cosine" if keeps_ratios else "scaled_dot", guard=guard / 4)
    else:
        form = Form("overlap", guard=guard)
    if form.name == "overlap" and spec.value == "nan_norm":  # a row with a NaN is merged
        spec = spec._replace(value="norm")
    return spec._replace(form=form._replace(core=spec.form.core))


def _add_overlaps(
    source: SparseSource, pairs: Pairs, kernel: Kernel, overlap: str, threads: int
) -> None:
    definition: Metric = pairs.metric.definition
    if definition.preparation == "simplex":
        pairs = pairs.map_rows(lambda rows: _to_simplex(rows, kernel, threads), "simplex")

    def statistics(rows: Rows) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return rows.cached(
            "totals", lambda: _row_statistics(rows.data, definition, kernel, overlap, threads)
        )

    (stats_a, means_a), (stats_b, means_b) = statistics(pairs.a), statistics(pairs.b)
    if kernel.spec.form.name == "scaled_dot":
        stats_a, stats_b = 1 / np.sqrt(stats_a), 1 / np.sqrt(stats_b)
    means = (means_a, means_b) if definition.preparation == "centred_unit" else None
    compensates = pairs.arithmetic != FLOAT32 and overlap != "truth"
    a, b = pairs.a.data, pairs.b.data
    source.use_overlaps(overlap, a, b, stats_a, stats_b, means, compensates)
    if pairs.layout == "paired":
        return

    if a.shape[1] > 4 * (len(a.data) + len(b.data)) and pairs.metric.weights is None:
        a, b = _drop_empty_columns(a, b, threads)
    scans_a = pairs.count_a > tuning.MOST_INDEXED_QUERIES or pairs.count_a >= pairs.count_b
    scanned, indexed = (a, b) if scans_a else (b, a)
    source.use_index(scanned, from_canonical(indexed.to_scipy().T.tocsr()), scans_a)


def _row_statistics(
    rows: Compressed, definition: Metric, kernel: Kernel, overlap: str, threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each row's statistic, and its mean times the root of the total weight.

    A statistic of NaN sends all of that row's pairs to be merged.
    """
    totals, sums = row_totals(kernel, overlap, rows, threads)
    totals[np.isnan(sums)] = np.nan
    if definition.preparation == "simplex":
        totals[sums == 0] = np.nan
    if definition.value == "quotient":  # only without negative values is the denominator S + S
        totals[np.searchsorted(rows.indptr, np.flatnonzero(rows.data < 0), "right") - 1] = np.nan
    if definition.value != "angle":
        return totals, sums
    with np.errstate(all="ignore"):
        if definition.preparation == "centred_unit":
            sums /= np.sqrt(kernel.spec.total)
            totals = np.where(sums**2 < totals / 2, totals - sums**2, np.nan)
        totals[~((totals > 1 / LARGEST_SQUARED_NORM) & (totals < LARGEST_SQUARED_NORM))] = np.nan
    return totals, sums


def _to_simplex(rows: Compressed, kernel: Kernel, threads: int) -> Compressed:
    _, sums = row_totals(kernel, "truth", rows, threads)
    with np.errstate(all="ignore"):
        shares = rows.data / sums.repeat(np.diff(rows.indptr))
    shares[rows.data < 0] = np.nan
    return rows._replace(data=shares)


def _drop_empty_columns(
    a: Compressed, b: Compressed, threads: int
) -> tuple[Compressed, Compressed]:
    """Renumber the columns, so that the index's size follows the stored entries."""
    indices = a.indices if b is a else np.concatenate([a.indices, b.indices])
    used = unique_along(indices, None, Request(inverse=True, workers=threads))
    renumbered = used.inverse
    width, split = max(len(used.values), 1), len(indices) - len(b.indices)
    return (
        a._replace(indices=renumbered[: len(a.indices)], shape=(a.shape[0], width)),
        b._replace(indices=renumbered[split:], shape=(b.shape[0], width)),
    )
