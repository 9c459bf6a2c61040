"""Searches that compute each query's distances to all candidates, and then sort or mask them.

That is the way for what the consumers do not take, a Python function or long double, and the
fastest way where most candidates are neighbours.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.cpu.dense_rows import is_compact, is_ready
from mathops._distance.cpu.plan import uses_tiles
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.cpu.store_sink import store_all_pairs
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._grouping.radix import order_of
from mathops._pairs import costs
from mathops._pairs.search import Search
from mathops._sparse_input.types import Compressed

from .graph_size import index_type, needing_graph
from .result_rows import LONGEST_SORTED_ROW, sort_rows

PAIRS_PER_SECTION = 2**20  # with their keys, about 40 MB: work enough for all threads
# From this share of the candidates on, sorting them all costs no more than selecting first.
SORTED_SHARE = 1 / 4
FEWEST_SORTED = 64  # neighbours; fewer are ordered without a sort
MOST_SELECTED = 2**17  # the consumer sorts a query's neighbours on one thread, with no Ctrl-C
CONVERTED_VALUES = 2**20  # of candidates at a time, which are then still in cache


def is_needed(pairs: Pairs) -> bool:
    is_function = isinstance(pairs.metric, CallableMetric)
    return is_function or pairs.arithmetic.itemsize > 8 or _converts_in_pieces(pairs)


def suits(pairs: Pairs, k: int) -> bool:
    is_large = k > min(max(pairs.count_b * SORTED_SHARE, FEWEST_SORTED), MOST_SELECTED)
    return is_large or is_needed(pairs)


def gathers(search: Search) -> bool:
    """Tell whether to copy the rows in a mask first. A function must not meet the others."""
    is_function = isinstance(search.pairs.metric, CallableMetric)
    return search.where is not None and (is_function or search.pairs.count_a > 1)


def nearest(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> None:
    k = indices.shape[1]
    for start, matrix in _sections(search):
        rows, is_candidate = slice(start, start + len(matrix)), None
        if search.radii is not None:
            matrix[matrix > search.radii[rows, np.newaxis]] = np.nan
        if k < matrix.shape[1] * SORTED_SHARE:
            last = np.partition(matrix, k - 1, axis=1)[:, k - 1, np.newaxis]
            is_candidate = (matrix <= last) | np.isnan(last)
        elif matrix.itemsize <= 8 and matrix.shape[1] <= LONGEST_SORTED_ROW:
            threads = thread_count(search.workers, matrix.size * costs.SORT_PAIR)
            sort_rows(matrix, distances[rows], indices[rows], threads)
            continue
        _sort_candidates(matrix, is_candidate, distances[rows], indices[rows], search.workers)


def within(search: Search, radii: NDArray[Any]) -> Compressed:
    """The graph's arrays grow in place, where the system can do so, and are never held twice."""
    shape, dtype = (search.pairs.count_a, search.pairs.count_b), search.pairs.result_type
    data, indices = np.empty(0, dtype), np.empty(0, index_type(search.pair_count))
    indptr = np.zeros(shape[0] + 1, np.int64)
    for start, matrix in _sections(search):
        is_candidate = matrix <= radii[start : start + len(matrix), np.newaxis]
        ends = indptr[start] + np.cumsum(is_candidate.sum(axis=1))
        indptr[start + 1 : start + 1 + len(ends)] = ends
        with needing_graph(int(ends[-1]), dtype):
            data.resize(ends[-1], refcheck=False)
            indices.resize(ends[-1], refcheck=False)
        data[indptr[start] :] = matrix[is_candidate]
        indices[indptr[start] :] = np.flatnonzero(is_candidate) % shape[1]
    return Compressed(data, indices, indptr, shape)


def _converts_in_pieces(pairs: Pairs) -> bool:
    """Tell whether many candidates would be converted whole, for only a few queries."""
    if isinstance(pairs.metric, CallableMetric) or pairs.a.is_sparse or pairs.b.is_sparse:
        return False
    definition, candidates = pairs.metric.definition, pairs.b.data
    return (
        not (definition.is_p_norm or definition.is_boolean)  # those read any type as it is
        and candidates.size > 4 * CONVERTED_VALUES
        and not (uses_tiles(pairs) or is_ready(candidates, pairs.arithmetic))
        and not is_compact(candidates)
    )


def _sections(search: Search) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield the first of some queries, and all their distances. One that is ruled out is NaN."""
    count_b = search.pairs.count_b
    step = max(PAIRS_PER_SECTION // count_b, 1)
    columns = count_b
    if _converts_in_pieces(search.pairs):
        columns = max(CONVERTED_VALUES // search.pairs.b.width, 1)
    for start in range(0, search.pairs.count_a, step):
        section = search.section(start, step)
        pieces = [_distances(section, first, columns) for first in range(0, count_b, columns)]
        matrix = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        section.rule_out(matrix)
        yield start, matrix


def _distances(search: Search, first: int, count: int) -> NDArray[Any]:
    pairs, own = search.pairs, search.own_offset
    if count < pairs.count_b:
        pairs = pairs.with_sides(pairs.a, pairs.b.slice(first, count))
    if isinstance(pairs.metric, CallableMetric) and own is not None:
        # A function need not be defined for a row and itself.
        pairs = pairs._replace(metric=pairs.metric._replace(skipped=range(own, own + 1)))
    out = np.empty(pairs.shape, pairs.result_type)
    source = make_source(pairs, search.workers, is_reproducible=True)
    threads = threads_for(source, out.size, search.workers)
    store_all_pairs(source, out, "matrix", (), threads, search.report)
    return out


def _sort_candidates(
    matrix: NDArray[Any],
    is_candidate: NDArray[np.bool_] | None,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    workers: int | None,
) -> None:
    """Fill the results from a stable sort of each row's candidates. Threads may share one row."""
    count, width = matrix.shape
    if is_candidate is None:
        places, values, offsets = None, matrix.ravel(), np.arange(count + 1) * width
    else:
        places = np.flatnonzero(is_candidate)
        values, offsets = matrix.take(places), places.searchsorted(np.arange(count + 1) * width)
    if values.itemsize > 8:
        order = np.lexsort((values, np.arange(count).repeat(np.diff(offsets))))
    else:
        threads = thread_count(workers, len(values) * costs.SORT_PAIR)
        order = order_of(values, offsets, threads)[:, 1]
    if len(order) > indices.size:
        order = order[offsets[:-1, np.newaxis] + np.arange(indices.shape[1])]
    order = order.reshape(indices.shape)
    values.take(order, out=distances, mode="clip")  # the default mode would buffer the result
    firsts = np.arange(count)[:, np.newaxis] * width
    np.subtract(order if places is None else places[order], firsts, out=indices)
    if np.isnan(distances[:, -1]).any():
        indices[np.isnan(distances)] = width
