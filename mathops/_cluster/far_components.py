"""Narrows the search for the shortest edge out of a component that lies far from all other rows.

Rows with a fill value such as -9999 form one. Their edges to the other rows are so nearly equal
that no index can skip any. But under a p-norm, no edge to a row is shorter than that row's distance
from the component's bounding box, and the box is thin in the column that holds the fill value.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._distance.rows import Rows
from mathops._pairs.search import Search
from mathops._pairs.set_aside import FAR_FACTOR
from mathops._pairs.survey import as_lengths, distances_of

# Nanoseconds: for each component, to test a row by one column, and for each value of a row that is
# then measured from the box.
COMPONENT, COLUMN_TEST, BOX_VALUE = 5e5, 8, 3
CHUNK_VALUES = 2**19
SAMPLED_ROWS = 15  # whose median is a typical row


def far_components(
    search: Search,
    queries: NDArray[np.intp],
    labels: NDArray[np.int64],
    bounds: NDArray[np.float64],
    cost: float,
) -> Iterator[tuple[int, NDArray[np.intp], NDArray[np.intp]]]:
    """Yield a label, and the queries and candidates that may have an edge below its bound.

    `cost` is that of searching all rows for all `queries`. No component gets more than its share.
    """
    pairs, metric = search.pairs, search.pairs.metric
    if not metric.definition.is_p_norm or metric.half_box is not None or pairs.a.is_sparse:
        return
    own_labels = labels[queries]
    shares = np.bincount(own_labels, minlength=len(bounds)) * (cost / len(queries))
    is_costly = shares > COMPONENT + COLUMN_TEST * len(labels)
    for label in np.flatnonzero(is_costly & (bounds < np.inf)).tolist():
        own, bound = queries[own_labels == label], bounds[label]
        if not _is_small(search, _box_of(search, own[[0, -1]]), bound):  # which is quick to see
            continue
        if not _is_small(search, box := _box_of(search, own), bound):
            continue
        others = np.flatnonzero(_near_in_one_column(search, box, bound) & (labels != label))
        if len(others) * pairs.a.width * BOX_VALUE > shares[label]:
            continue
        others = _near_box(search, others, box, bound)
        # If it is the others that hold the fill value, their box is the thin one.
        own = _near_box(search, own, _box_of(search, others), bound) if len(others) else own[:0]
        yield label, own, others


def _is_small(search: Search, box: NDArray[Any], bound: float) -> bool:
    diagonal = _distances(search, box[:1], box[1:])[0]
    diagonal, reach = as_lengths(search.pairs, np.array([diagonal, bound]))
    return bool(diagonal < reach / FAR_FACTOR)


def _near_in_one_column(search: Search, box: NDArray[Any], bound: float) -> NDArray[np.bool_]:
    """Test all rows by the column in which the box is farthest from a typical row.

    Rounding may rule out an edge that ties with the bound, but none is needed.
    """
    pairs, rows = search.pairs, search.pairs.a.data
    sample = rows[spread_over(len(rows), SAMPLED_ROWS)].astype(float)
    with np.errstate(all="ignore"):
        typical = np.median(sample, axis=0)
        column = abs(typical - typical.clip(*box)).argmax()
        step = np.eye(1, len(typical), column)
        unit, reach = as_lengths(pairs, np.append(_distances(search, step, 0 * step), bound))
        values, ends = (x[:, column].astype(pairs.arithmetic) for x in (rows, box))
        return ~(abs(values - values.clip(*ends)) * unit > reach)


def _chunks(search: Search, rows: NDArray[np.intp]) -> Iterator[NDArray[Any]]:
    step = CHUNK_VALUES // search.pairs.a.width + 1
    for start in range(0, len(rows), step):
        yield search.pairs.a.take(rows[start : start + step], search.workers).data


def _box_of(search: Search, rows: NDArray[np.intp]) -> NDArray[Any]:
    """Return the lowest and the highest corner."""
    corners = np.vstack([(x.min(axis=0), x.max(axis=0)) for x in _chunks(search, rows)])
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def _near_box(
    search: Search, rows: NDArray[np.intp], box: NDArray[Any], bound: float
) -> NDArray[np.intp]:
    """A row's distance from the box rounds as its edges do, so it needs no margin."""
    distances = [_distances(search, x, x.clip(*box)) for x in _chunks(search, rows)]
    return rows[np.concatenate([[], *distances]) < bound]


def _distances(search: Search, a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    return distances_of(search.pairs._replace(layout="paired"), Rows(a), Rows(b), search.workers)
