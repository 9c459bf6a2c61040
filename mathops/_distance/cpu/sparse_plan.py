"""Chooses how to compute a metric on sparse rows. ``sparse_source.pyx`` has the method."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT32, FLOAT64
from mathops._distance.metrics import Metric
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import LARGEST_INTEGER_POWER, BoundMetric, CallableMetric
from mathops._distance.rows import Rows
from mathops._grouping.arrays import unique_along
from mathops._grouping.types import Request
from mathops._sparse_input.transposition import Transposer
from mathops._sparse_input.types import Compressed

from . import dense_rows, tuning
from .engine import Kernel
from .heavy_columns import find_heavy, split_off
from .overlaps import row_totals
from .prepare import Values, survey
from .sparse_source import LONGEST_UNCOMPENSATED, SparseSource
from .spec import NEGATED, Form, KernelSpec, direct_spec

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
    """Tell whether to expand the sparse sides, in bounded memory or that of the input."""
    definition, sides, width = pairs.metric.definition, (pairs.a, pairs.b), pairs.a.width
    held = sum(len(rows.data.data) if rows.is_sparse else rows.data.size for rows in sides)
    needed = sum(len(rows) * width for rows in sides if rows.is_sparse)
    if definition.needs_matrix:
        held = max(4 * held, width**2, tuning.SMALL_DENSE_VALUES)
    if definition.columns is not None:
        return True
    if pairs.arithmetic.itemsize > 8:
        if needed > held:
            raise TypeError("sparse distances do not support longdouble; pass dtype=np.float64")
        return True
    if needed <= tuning.LARGEST_EXPANSION and repays_expanding(pairs):
        return True
    is_fixed = pairs.layout == "paired" and pairs.a.is_sparse and pairs.b.is_sparse
    return needed <= held and not is_fixed


def in_one_storage(pairs: Pairs) -> Pairs:
    """Store both sides as paired rows would be, so that any part of them has the same bits."""
    if pairs.a.is_sparse == pairs.b.is_sparse or isinstance(pairs.metric, CallableMetric):
        return pairs
    if goes_dense(pairs._replace(layout="paired")):
        return pairs.map_rows(to_dense, "dense")
    return pairs.map_rows(_to_sparse, "sparse")


def repays_expanding(pairs: Pairs) -> bool:
    """Tell whether sparse rows meet dense ones sooner as dense rows. The layout has no say."""
    sparse, dense = (pairs.a, pairs.b) if pairs.a.is_sparse else (pairs.b, pairs.a)
    if dense.is_sparse or not (sparse.is_sparse and len(sparse) and dense.data.size):
        return False
    sample = dense.data[spread_over(len(dense), min(len(dense), tuning.SAMPLE_ROWS))]
    filled = np.count_nonzero(sample) / sample.size
    stored = len(sparse.data.data) / (len(sparse) * sparse.width)
    metric, definition = pairs.metric, pairs.metric.definition
    if _merges_most_pairs(metric, np.append(sample, sparse.data.data[: sample.size])):
        cost = tuning.MERGED_ENTRY_COST * (filled + stored)
    else:
        is_power = definition.overlap == "power" and metric.p not in (0, 1, 2)
        cost = (
            (tuning.SHARED_POWER_COST if is_power else tuning.SHARED_ENTRY_COST) * filled * stored
        )
    are_bits = definition.reads_truth and metric.weights is None
    return cost > (tuning.BIT_COST if are_bits else 1) + tuning.EXPANSION_COST / len(dense)


def _merges_most_pairs(metric: BoundMetric, values: NDArray[Any]) -> bool:
    """Foresee from some values what `_choose_overlap` and `_row_statistics` will find."""
    definition = metric.definition
    if definition.overlap is None or metric.half_box is not None or metric.p < 0:
        return True
    if definition.overlap == "truth":
        is_binary = definition.reads_truth or np.isin(values, (0, 1)).all()
        return metric.weights is not None or not is_binary
    return definition.value == "quotient" and bool((values < 0).any())


def to_dense(rows: Any) -> NDArray[Any]:
    return rows.dense_rows(0, rows.shape[0]) if isinstance(rows, Compressed) else rows


def _to_sparse(rows: Any) -> Compressed:
    if isinstance(rows, Compressed):
        return rows
    is_stored = rows != 0
    lengths = is_stored.sum(axis=1)
    indptr = np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)
    columns = np.flatnonzero(is_stored) - np.repeat(np.arange(len(rows)) * rows.shape[1], lengths)
    return Compressed(rows[is_stored], columns, indptr, rows.shape)


def longest_row(rows: Rows) -> int:
    return rows.cached("longest row", lambda: int(np.diff(rows.data.indptr).max(initial=0)))


def sparse_source(pairs: Pairs, workers: int | None, is_reproducible: bool) -> SparseSource:
    """Every choice but "scaled_dot" and heavy columns leaves each pair the bits of paired rows."""
    definition: Metric = pairs.metric.definition
    pairs = _as_sparse_floats(pairs, workers)
    if definition.preparation == "centred_unit":
        pairs = pairs.map_rows(
            lambda rows: _centre_full_rows(rows, pairs.metric.weights), "centred"
        )
    width, entries = pairs.a.width, len(pairs.a.data.data) + len(pairs.b.data.data)
    threads = thread_count(workers, entries * tuning.SPARSE_PASS_NANOSECONDS)
    spec = direct_spec(pairs.metric, FLOAT64, width)
    if definition.preparation == "simplex":  # scale the rows to sum to 1, not to the width
        spec = spec._replace(total=1, divisor=spec.divisor / width)
    if definition.planner in ("scale_free", "bray_curtis") and (
        (factor := _survey(pairs, threads).overflow_guard(FLOAT64, entries)) != 1
    ):
        pairs = pairs.map_rows(lambda rows: rows._replace(data=rows.data * factor))

    a, b = pairs.a.data, pairs.b.data
    if spec.half_box is not None and spec.weights is None and spec.half_box.strides == (0,):
        a, b = _drop_empty_columns(a, b, threads)  # all have the same period
        spec = spec._replace(half_box=spec.half_box[: a.shape[1]])
    preparation = "wrap" if spec.half_box is not None else definition.preparation
    if preparation == "unit" and definition.planner == "angle" and spec.weights is None:
        preparation = "squared_norm"  # integers then stay integers, and their ties exact
    least_weight = 1 if spec.weights is None else float(spec.weights.min(initial=np.inf))

    if spec.value == "nan_angle":  # only a row with a NaN is merged, and needs the definition
        pairs = pairs._replace(metric=pairs.metric.without_missing())
        spec, preparation = spec._replace(value="angle"), None

    overlap = _choose_overlap(definition, spec, pairs, threads)
    heavy = None if is_reproducible or overlap is None else heavy_columns(pairs)
    if heavy is not None and spec.value == "angle":  # half the squared distance of unit rows
        spec = spec._replace(value="norm", divisor=2)
    kernel = Kernel(_with_form(spec, overlap, pairs, is_reproducible))
    longest_pair = longest_row(pairs.a) + longest_row(pairs.b)
    source = SparseSource(kernel, a, b, width, longest_pair, least_weight, preparation)
    source.is_reproducible = kernel.spec.form.name != "scaled_dot" and heavy is None
    if overlap is not None:
        _add_overlaps(source, pairs, overlap, heavy, threads)
    return source


def heavy_columns(pairs: Pairs) -> NDArray[Any] | None:
    """Return the columns that are to be summed as dense ones, if there are any."""
    metric, counts = pairs.metric, (pairs.count_a, pairs.count_b)
    if pairs.layout == "paired" or min(counts) < tuning.FEWEST_HEAVY_ROWS:
        return None
    p, guard = metric.p, _guard(pairs)
    if metric.definition.preparation == "unit":
        p, guard = 2, guard / 4
    elif not (metric.definition.is_p_norm or metric.definition.core == "nan_square"):
        return None
    if metric.half_box is not None or not 0 < p <= LARGEST_INTEGER_POWER:
        return None
    pairs = _as_sparse_floats(pairs, 1)
    merged = len(pairs.a.data.data) * pairs.count_b + len(pairs.b.data.data) * pairs.count_a
    if merged < tuning.FEWEST_HEAVY_ENTRIES:
        return None
    return find_heavy(pairs.a, pairs.b, metric.weights, p, 1 - 2 * guard)


def _guard(pairs: Pairs) -> float:
    return FLOAT32_GUARD if pairs.arithmetic == FLOAT32 else GUARD


def _survey(pairs: Pairs, threads: int) -> Values:
    def values(rows: Rows) -> Values:
        return rows.cached("survey", lambda: survey([rows.data.data[np.newaxis]], threads))

    return values(pairs.a).merged_with(values(pairs.b))


def _as_sparse_floats(pairs: Pairs, workers: int | None) -> Pairs:
    def as_floats(given: Any) -> Compressed:
        rows = _to_sparse(given)
        values, dtype = rows.data[:, np.newaxis], FLOAT32 if rows.dtype == FLOAT32 else FLOAT64
        if pairs.metric.definition.reads_truth:
            values, dtype = dense_rows.nonzero(values, workers), FLOAT32
        return rows._replace(data=dense_rows.as_rows(values, dtype, workers)[:, 0])

    return pairs.map_rows(as_floats, "sparse floats")


def _centre_full_rows(rows: Compressed, weights: NDArray[Any] | None) -> Compressed:
    """Subtract its mean from each row that is at least half full, which changes no correlation.

    Only such a row can have a mean so large that its overlaps would cancel, and all its pairs be
    merged. It is stored in full, in float64.
    """
    lengths, width = np.diff(rows.indptr), rows.shape[1]
    is_full = 2 * lengths >= max(width, 1)
    if not is_full.any():
        return rows
    full = to_dense(rows.take(np.flatnonzero(is_full))).astype(FLOAT64, copy=False)
    with np.errstate(all="ignore"):
        shares = np.full(width, 1 / width) if weights is None else weights / weights.sum()
        means = (full * shares.astype(FLOAT64)).sum(axis=1, keepdims=True)
        centred = full - means
    is_moderate = np.isfinite(centred).all(axis=1, keepdims=True)
    new_lengths = np.where(is_full, width, lengths)
    was_kept, is_kept = (~is_full).repeat(lengths), (~is_full).repeat(new_lengths)
    data, indices = np.empty(len(is_kept)), np.empty(len(is_kept), rows.indices.dtype)
    data[is_kept], indices[is_kept] = rows.data[was_kept], rows.indices[was_kept]
    data[~is_kept] = np.where(is_moderate, centred, full).ravel()
    indices[~is_kept] = np.tile(np.arange(width), len(full))
    return Compressed(data, indices, np.r_[0, new_lengths.cumsum()], rows.shape)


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
        return "truth" if _survey(pairs, threads).are_binary else None
    return definition.overlap


def _with_form(
    spec: KernelSpec, overlap: str | None, pairs: Pairs, is_reproducible: bool
) -> KernelSpec:
    guard = _guard(pairs)
    if overlap is None:
        form = Form("deferred")
    elif overlap in ("largest", "truth"):
        form = Form("guarded" if overlap == "largest" else "counts")
    elif spec.value == "signed":
        form = NEGATED
    elif spec.value == "angle":
        keeps_ratios = is_reproducible or pairs.layout == "paired" or _may_tie(pairs)
        form = Form("cosine" if keeps_ratios else "scaled_dot", guard=guard / 4)
    else:
        form = Form("overlap", guard=guard)
    if form.name == "overlap" and spec.value == "nan_norm":  # a row with a NaN is merged
        spec = spec._replace(value="norm")
    return spec._replace(form=form._replace(core=spec.form.core))


def _may_tie(pairs: Pairs) -> bool:
    first_values = [matrix.data[np.newaxis, :64] for matrix in pairs.matrices]
    return pairs.metric.definition.preparation == "unit" and survey(first_values, 1).is_whole


def _add_overlaps(
    source: SparseSource, pairs: Pairs, overlap: str, heavy: NDArray[Any] | None, threads: int
) -> None:
    definition, kernel = pairs.metric.definition, source.kernel
    if definition.preparation == "simplex":
        pairs = pairs.map_rows(lambda rows: _to_simplex(rows, kernel, threads), "simplex")
    # The source takes a row for long by all its entries, heavy ones too.
    compensates = (
        pairs.arithmetic != FLOAT32
        and overlap != "truth"
        and min(longest_row(pairs.a), longest_row(pairs.b)) > LONGEST_UNCOMPENSATED
    )

    def with_totals(rows: Rows) -> tuple[Rows, NDArray[np.float64]]:
        totals, means = _row_statistics(rows.data, definition, kernel, overlap, threads)
        return Rows(rows.data, totals), means

    a, means_a = pairs.a.cached("totals", lambda: with_totals(pairs.a))
    b, means_b = pairs.b.cached("totals", lambda: with_totals(pairs.b))
    means = (means_a, means_b) if definition.preparation == "centred_unit" else None
    if pairs.layout == "paired":
        source.use_overlaps(overlap, a, b, means, compensates)
        return

    if definition.value == "angle" or definition.preparation == "simplex":
        a, b = _skip_empty_rows(source, a, b)
    dense = []
    if heavy is not None:
        a, dense_a = _light_part(a, heavy, definition, kernel, overlap, threads)
        b, dense_b = _light_part(b, heavy, definition, kernel, overlap, threads)
        weights = pairs.metric.weights
        dense = [dense_a, dense_b, np.ones(len(heavy)) if weights is None else weights[heavy]]
    if kernel.spec.form.name == "scaled_dot":
        a, b = (Rows(rows.data, 1 / np.sqrt(rows.stats)) for rows in (a, b))
    is_plain_sum = means is None and (heavy is None or definition.value != "angle")
    if compensates and is_plain_sum and _has_exact_sums(pairs, overlap, threads):
        compensates = False  # which changes no bit
    source.use_overlaps(overlap, a, b, means, compensates)
    _add_index(source, pairs, a.data, b.data, threads)
    if dense:
        source.use_heavy_columns(*(x.astype(FLOAT64, copy=False) for x in dense))


def _add_index(
    source: SparseSource, pairs: Pairs, a: Compressed, b: Compressed, threads: int
) -> None:
    if a.shape[1] > 4 * (len(a.data) + len(b.data)) and pairs.metric.weights is None:
        a, b = _drop_empty_columns(a, b, threads)
    scans_a = pairs.count_a > tuning.MOST_INDEXED_QUERIES or pairs.count_a >= pairs.count_b
    scanned, indexed = (a, b) if scans_a else (b, a)
    threads = thread_count(threads, len(indexed.data) * tuning.SPARSE_PASS_NANOSECONDS)
    source.use_index(scanned, Transposer(indexed, threads).transpose(indexed.data), scans_a)


def _has_exact_sums(pairs: Pairs, overlap: str, threads: int) -> bool:
    if overlap not in ("product", "absolute") or pairs.metric.weights is not None:
        return False
    values = _survey(pairs, threads)
    is_small = max(values.highest, -values.lowest) < math.sqrt(2**52 / longest_row(pairs.a))
    return values.is_whole and is_small


def _skip_empty_rows(source: SparseSource, a: Rows, b: Rows) -> tuple[Rows, Rows]:
    """Have the source answer NaN for empty rows, rather than doubt and merge all their pairs."""
    is_empty_a, is_empty_b = (np.diff(rows.data.indptr) == 0 for rows in (a, b))
    if not (is_empty_a.any() or is_empty_b.any()):
        return a, b
    source.use_empty_rows(is_empty_a, is_empty_b)
    return Rows(a.data, np.where(is_empty_a, 1, a.stats)), Rows(
        b.data, np.where(is_empty_b, 1, b.stats)
    )


def _light_part(
    rows: Rows, heavy: NDArray[Any], definition: Metric, kernel: Kernel, overlap: str, threads: int
) -> tuple[Rows, NDArray[np.float64]]:
    """Split the heavy columns off, and return the other entries with their totals."""
    matrix = rows.data
    if definition.value == "angle":
        norms = np.sqrt(rows.stats).repeat(np.diff(matrix.indptr))
        with np.errstate(under="ignore"):
            matrix = matrix._replace(data=matrix.data / norms)
    light, dense = split_off(matrix, heavy)
    totals, _ = row_totals(kernel, overlap, light, threads)
    return Rows(light, np.where(np.isnan(rows.stats), np.nan, totals)), dense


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


def renumber_columns(
    matrices: list[Compressed], threads: int
) -> tuple[list[Compressed], NDArray[np.int64]]:
    """Keep only the columns in use, so that an index's size follows the stored entries.

    Also return those columns.
    """
    indices = np.concatenate([matrix.indices for matrix in matrices])
    used = unique_along(indices, None, Request(inverse=True, workers=threads))
    parts = np.split(
        used.inverse, np.cumsum([len(matrix.data) for matrix in matrices[:-1]], dtype=int)
    )
    width = max(len(used.values), 1)
    renumbered = [
        matrix._replace(indices=part, shape=(matrix.shape[0], width))
        for matrix, part in zip(matrices, parts, strict=True)
    ]
    return renumbered, used.values.astype(np.int64, copy=False)


def _drop_empty_columns(
    a: Compressed, b: Compressed, threads: int
) -> tuple[Compressed, Compressed]:
    renumbered, _ = renumber_columns([a] if b is a else [a, b], threads)
    return renumbered[0], renumbered[-1]
