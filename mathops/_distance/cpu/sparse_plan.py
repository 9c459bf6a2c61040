"""Chooses how to compute a metric on sparse rows. ``sparse_source.pyx`` has the method."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT32, FLOAT64
from mathops._distance.metrics import Metric
from mathops._distance.pairs import Problem
from mathops._grouping.arrays import unique_along
from mathops._grouping.types import Request
from mathops._sparse_input.read import from_canonical
from mathops._sparse_input.types import Compressed

from .engine import Kernel, Source
from .prepare import Values, survey
from .sparse_source import SparseSource, longest_row, row_totals
from .spec import (
    SCALE_FREE_CORES,
    direct_options,
    has_exact_cosines,
    inverse_roots,
    is_binary,
    overflow_guard,
)

SMALL_DENSE_VALUES = 2**20
MOST_INDEXED_QUERIES = 256  # this many rows of A are indexed, so that a long B need not be
LONGEST_PLAIN_SUM = 200  # more terms than this could use up the tolerance of float64
GUARD = 1 / 4
FLOAT32_GUARD = 2.0**-12  # the sums are in float64, with digits to spare
LARGEST_SQUARED_NORM = 2.0**400
NANOSECONDS_PER_ENTRY = 2.0

_OVERLAPS = {
    "square": "product",
    "absolute": "absolute",
    "cube": "power",
    "whole_power": "power",
    "real_power": "power",
    "largest": "largest",
    "nonzero": "unequal",
    "unequal": "unequal",
    "nan_square": "product",
    "canberra": "canberra",
    "bray_curtis": "absolute",
    "divergence": "divergence",
    "unit_square": "product",
    "contingency": "truth",
}


def choose_storage(problem: Problem) -> Problem:
    """Make both sides dense or both sparse, in memory like that of the input."""
    sides = problem.a, problem.b
    width = problem.a.shape[1]
    held = sum(len(rows.data) if isinstance(rows, Compressed) else rows.size for rows in sides)
    needed = sum(rows.shape[0] * width for rows in sides if isinstance(rows, Compressed))
    core = problem.measure.metric.core
    if core == "quadratic":
        is_dense = needed <= max(4 * held, width**2, SMALL_DENSE_VALUES)
    else:
        is_dense = core == "chords" or needed <= held
    if problem.arithmetic.itemsize > 8 and not is_dense:
        raise TypeError("sparse distances have no longdouble arithmetic; pass dtype=np.float64")
    return problem.map_rows(_to_dense if is_dense else _to_sparse)


def _to_dense(rows: Any) -> NDArray[Any]:
    return rows.dense_rows(0, rows.shape[0]) if isinstance(rows, Compressed) else rows


def _to_sparse(rows: Any) -> Compressed:
    if isinstance(rows, Compressed):
        return rows
    is_stored = rows != 0
    indptr = np.concatenate([[0], np.cumsum(is_stored.sum(axis=1))], dtype=np.int64)
    return Compressed(
        rows[is_stored], np.flatnonzero(is_stored) % rows.shape[1], indptr, rows.shape
    )


def sparse_source(problem: Problem, workers: int | None) -> Source:
    metric: Metric = problem.measure.metric
    width = problem.a.shape[1]
    entries = len(problem.a.data) + len(problem.b.data)
    threads = thread_count(workers, entries * NANOSECONDS_PER_ENTRY)
    options = direct_options(problem.measure, FLOAT64, width)
    if metric.core == "divergence":  # scale the rows to sum to 1, not to the width
        options.update(total=1, divisor=options["divisor"] / width)

    problem = problem.map_rows(lambda rows: _as_floats(rows, metric))
    values = _survey(problem, threads) if _depends_on_values(metric) else None
    if values is not None and metric.core in SCALE_FREE_CORES:
        factor = overflow_guard(values, FLOAT64, entries)
        if factor != 1:
            problem = problem.map_rows(lambda rows: rows._replace(data=rows.data * factor))

    half_box = options.get("half_box")
    if half_box is not None and options["weights"] is None and half_box.strides == (0,):
        a, b = _drop_empty_columns(problem.a, problem.b, threads)  # all have the same period
        problem, options["half_box"] = problem._replace(a=a, b=b), half_box[: a.shape[1]]
    weights = options["weights"]
    least_weight = 1 if weights is None else float(weights.min(initial=np.inf))
    preparation = "wrap" if options.get("half_box") is not None else metric.preparation
    overlap = _choose_overlap(problem, options, values)
    options["exact"] = options.get("exact", options["core"])
    if overlap is None:  # each pair is merged
        kernel = Kernel(FLOAT64, **{**options, "form": "deferred"})
        return SparseSource(kernel, problem.a, problem.b, width, least_weight, preparation)

    form = _overlap_form(problem, overlap)
    kernel = Kernel(FLOAT64, **{**options, **form})
    if (
        form["form"] == "cosine"
        and weights is None
        and _has_exact_cosines(problem, kernel, threads)
    ):
        kernel = Kernel(FLOAT64, **options, form="cosine", guard=0)
    source = SparseSource(kernel, problem.a, problem.b, width, least_weight, preparation)
    _add_index(source, problem, kernel, overlap, form["form"], options["total"], threads)
    return source


def _as_floats(rows: Compressed, metric: Metric) -> Compressed:
    if metric.is_boolean and metric.name != "dice":
        return rows._replace(data=(rows.data != 0).astype(FLOAT32))
    return rows if rows.dtype == FLOAT32 else rows.astype(FLOAT64)


def _depends_on_values(metric: Metric) -> bool:
    return metric.core in SCALE_FREE_CORES or metric.name == "dice"


def _survey(problem: Problem, threads: int) -> Values:
    return survey([rows.data[np.newaxis] for rows in (problem.a, problem.b)], threads)


def _has_exact_cosines(problem: Problem, kernel: Kernel, threads: int) -> bool:
    norms = [row_totals(kernel, "product", rows, threads)[0] for rows in (problem.a, problem.b)]
    squared_norms = survey([values[np.newaxis] for values in norms], threads)
    return has_exact_cosines(squared_norms, lambda: _survey(problem, threads))


def _choose_overlap(problem: Problem, options: dict[str, Any], values: Values | None) -> str | None:
    """Name the metric's overlap, or None if its rows must be merged."""
    measure = problem.measure
    core = options["core"] if measure.metric.core == "power" else measure.metric.core
    if problem.layout == "paired" or measure.half_box is not None or measure.p < 0:
        return None
    if math.isnan(options["total"]):  # a NaN variance spoils even pairs that lack its column
        return None
    if core == "contingency" and measure.weights is not None:  # its counts would cancel
        return None
    if values is not None and core == "contingency" and not is_binary(values):
        return None
    if values is not None and core == "bray_curtis" and values.lowest < 0:
        return None
    return _OVERLAPS.get(core)


def _overlap_form(problem: Problem, overlap: str) -> dict[str, Any]:
    core = problem.measure.metric.core
    if overlap == "largest":
        return {"form": "guarded"}
    if overlap == "truth":
        return {"form": "counts"}
    guard = FLOAT32_GUARD if problem.arithmetic == FLOAT32 else GUARD
    if core == "unit_square":
        first_values = [rows.data[np.newaxis, :64] for rows in (problem.a, problem.b)]
        may_tie = problem.measure.metric.name == "cosine" and survey(first_values, 1).is_whole
        return {"form": "cosine" if may_tie else "scaled_dot", "guard": guard / 4}
    if core == "nan_square":  # the pairs of a row with a NaN are merged
        return {"form": "overlap", "guard": guard, "value": "norm"}
    return {"form": "overlap", "guard": guard}


def _add_index(
    source: SparseSource,
    problem: Problem,
    kernel: Kernel,
    overlap: str,
    form: str,
    total: float,
    threads: int,
) -> None:
    metric: Metric = problem.measure.metric
    if metric.core == "divergence":
        problem = problem.map_rows(lambda rows: _to_simplex(rows, kernel, threads))
    first = _row_statistics(problem.a, metric, kernel, overlap, total, threads)
    second = first
    if problem.b is not problem.a:
        second = _row_statistics(problem.b, metric, kernel, overlap, total, threads)
    means = (first[1], second[1]) if metric.preparation == "centred_unit" else None

    a, b = problem.a, problem.b
    if a.shape[1] > 4 * (len(a.data) + len(b.data)) and problem.measure.weights is None:
        a, b = _drop_empty_columns(a, b, threads)
    scans_a = problem.count_a > MOST_INDEXED_QUERIES or problem.count_a >= problem.count_b
    scanned, indexed = (a, b) if scans_a else (b, a)
    postings = from_canonical(indexed.to_scipy().T.tocsr())
    compensates = (
        problem.arithmetic != FLOAT32
        and overlap != "truth"
        and min(longest_row(a), longest_row(b)) > LONGEST_PLAIN_SUM
    )
    stats = first[0], second[0]
    if form == "scaled_dot":
        stats = inverse_roots(first[0]), inverse_roots(second[0])
    source.use_index(overlap, scanned, postings, scans_a, *stats, means, compensates)


def _row_statistics(
    rows: Compressed, metric: Metric, kernel: Kernel, overlap: str, total: float, threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each row's statistic, and its mean times the root of the total weight.

    A statistic of NaN sends all of that row's pairs to be merged.
    """
    totals, sums = row_totals(kernel, overlap, rows, threads)
    totals[np.isnan(sums)] = np.nan
    if metric.core == "divergence":
        totals[sums == 0] = np.nan
    if metric.core != "unit_square":
        return totals, sums
    with np.errstate(all="ignore"):
        if metric.preparation == "centred_unit":
            sums /= np.sqrt(total)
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
