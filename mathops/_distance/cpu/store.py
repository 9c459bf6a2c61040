"""The CPU's entry for distances: chooses a source, and stores what it gives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT64
from mathops._distance.pairs import BackEnd, Pairs, apply_parameters
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows, scale_columns

from . import tuning
from .callback_source import CallbackSource, CompiledSource
from .dense_plan import dense_source
from .engine import Kernel, Source
from .moments import partial_moments
from .plan import is_large
from .sparse_plan import goes_dense, repays_expanding, sparse_source, to_dense
from .spec import Form, KernelSpec
from .store_sink import store_all_pairs, store_paired


def make_source(pairs: Pairs, workers: int | None, *, is_reproducible: bool = False) -> Source:
    """Plan for completed pairs, under any metric.

    With `is_reproducible`, each pair has the bits of paired rows. Sparse rows can have those
    at full speed, and dense rows only without tiles.
    """
    if isinstance(pairs.metric, CallableMetric):
        dtype = np.promote_types(pairs.arithmetic, FLOAT64)  # so that a value is rounded once
        kernel = Kernel(KernelSpec(dtype, "absolute", form=Form("deferred")))
        if pairs.metric.is_compiled:
            pairs = pairs.map_rows(_own_float64, "own float64")
        sides = pairs.a.data, pairs.b.data
        kind = CompiledSource if pairs.metric.is_compiled else CallbackSource
        return kind(kernel, pairs.metric, *sides, pairs.count_a, pairs.count_b)
    planned = pairs._replace(layout="paired") if is_reproducible else pairs
    if not (pairs.a.is_sparse or pairs.b.is_sparse):
        return dense_source(planned, workers)
    if not goes_dense(planned):
        return sparse_source(pairs, workers, is_reproducible)
    source = dense_source(planned.map_rows(to_dense, "dense"), workers)
    source.is_reproducible &= goes_dense(pairs._replace(layout="paired"))
    return source


def _own_float64(rows: Any) -> Any:
    """Copy dense rows even if they are float64, as a compiled function may write to them."""
    if isinstance(rows, np.ndarray):
        return np.array(rows, FLOAT64, order="C")
    return rows.astype(FLOAT64)


def threads_for(source: Source, pair_count: float, workers: int | None) -> int:
    return 1 if source.holds_gil else thread_count(workers, pair_count * source.pair_cost)


def store(pairs: Pairs, out: NDArray[Any], workers: int | None, report: Report) -> None:
    is_named = not isinstance(pairs.metric, CallableMetric)
    if pairs.axes and (pairs.a.is_sparse or pairs.b.is_sparse or is_large(pairs)):
        for item, part in pairs.items(out):  # each set gets a plan of its own
            store(item, part, workers, report)
        return

    if is_named and pairs.a.is_sparse != pairs.b.is_sparse and repays_expanding(pairs):
        return _store_expanded(pairs, out, workers, report)

    layout = pairs.layout
    has_few_columns = pairs.count_b < min(tuning.FEWEST_COLUMNS, pairs.count_a)
    if layout == "matrix" and has_few_columns and is_named:  # a function may be asymmetric
        layout, pairs = "transposed", _swap_sides(pairs)
    elif layout == "paired" and pairs.axes:
        pairs = _join_batches(pairs)
    source = make_source(pairs, workers)
    threads = threads_for(source, out.size, workers)
    if layout == "paired":
        store_paired(source, out, pairs.axes, threads, report)
    else:
        store_all_pairs(source, out, layout, pairs.axes, threads, report)


def _store_expanded(pairs: Pairs, out: NDArray[Any], workers: int | None, report: Report) -> None:
    """Expand the one sparse side a band at a time, in no more memory than the dense side has."""
    sparse, dense = (pairs.a, pairs.b) if pairs.a.is_sparse else (pairs.b, pairs.a)
    step = max(tuning.EXPANDED_AT_ONCE // sparse.width, len(dense))
    if step >= len(sparse):
        return store(pairs.map_rows(to_dense), out, workers, report)
    for start in range(0, len(sparse), step):
        band, rows = Rows(to_dense(sparse.slice(start, step).data)), slice(start, start + step)
        part = pairs.with_sides(*((band, dense) if pairs.a.is_sparse else (dense, band)))
        if pairs.a.is_sparse or pairs.layout == "paired":
            store(part, out[rows], workers, report)
        else:
            columns = np.empty(part.shape, out.dtype)
            store(part, columns, workers, report)
            out[:, rows] = columns


CPU = BackEnd(apply_parameters, partial_moments, scale_columns, store)


def _swap_sides(pairs: Pairs) -> Pairs:
    return pairs._replace(
        a=pairs.b,
        b=pairs.a,
        count_a=pairs.count_b,
        count_b=pairs.count_a,
        axes=tuple((length, step_b, step_a) for length, step_a, step_b in pairs.axes),
    )


def _join_batches(pairs: Pairs) -> Pairs:
    """Treat paired rows as one long run, if neither side repeats or one is a single row."""
    counts = len(pairs.a), len(pairs.b)
    size = pairs.item_shape[0]
    for length, _, _ in pairs.axes:
        size *= length
    if size in counts and set(counts) <= {1, size}:
        return pairs._replace(count_a=counts[0], count_b=counts[1], axes=())
    return pairs
