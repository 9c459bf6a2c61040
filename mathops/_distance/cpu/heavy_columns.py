"""Finds the few columns of sparse rows, if any, that make many rows nearly parallel.

A year or the commonest words do that. Their overlaps then cancel, and each such pair would have to
be merged. So these columns are taken out, and their differences summed as those of dense rows are.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._distance.rows import Rows
from mathops._sparse_input.types import Compressed

SAMPLE_ROWS = 64  # of each side: their pairs tell a share of half a percent
MOST_HEAVY = 32  # each costs every pair a third of a nanosecond
LEAST_MEAN = 1 / 48  # of a heavy column's size in unit rows; one sampled row cannot make that
MOST_MERGED = 0.004  # of all pairs: a merge costs some hundred times what any other pair does


def share_of_parallel_pairs(a: Rows, b: Rows, weights: Any, cosine: float) -> float:
    """Estimate how many pairs have at least this cosine through their heavy columns alone."""
    return _sample(a.data, b.data, weights, 2, cosine)[1]


def find_heavy(a: Rows, b: Rows, weights: Any, p: float, cosine: float) -> NDArray[Any] | None:
    """Return the heavy columns in order, if too many pairs have this cosine under a p-norm."""
    columns, share = _sample(a.data, b.data, weights, p, cosine)
    return columns if share > MOST_MERGED else None


def split_off(rows: Compressed, columns: NDArray[Any]) -> tuple[Compressed, NDArray[np.float64]]:
    """Return the rows without these columns, and each of the columns as a dense vector."""
    is_heavy = np.isin(rows.indices, columns)
    places = np.flatnonzero(is_heavy)
    numbers = np.searchsorted(rows.indptr, places, "right") - 1
    dense = np.zeros((len(columns), rows.shape[0]))
    dense[np.searchsorted(columns, rows.indices[places]), numbers] = rows.data[places]
    indptr = rows.indptr - np.searchsorted(places, rows.indptr)
    return Compressed(rows.data[~is_heavy], rows.indices[~is_heavy], indptr, rows.shape), dense


def _sample(
    a: Compressed, b: Compressed, weights: Any, p: float, cosine: float
) -> tuple[NDArray[Any], float]:
    sides, marks = zip(*(_unit_sample(rows, weights, p) for rows in (a, b)), strict=True)
    used, inverse = np.unique(np.concatenate([x.indices for x in sides]), return_inverse=True)
    shares = np.concatenate([np.abs(x.data) / x.shape[0] for x in sides])
    means = np.bincount(inverse, shares, len(used)) / 2
    heaviest = np.argsort(-means, kind="stable")[:MOST_HEAVY]
    columns = np.sort(used[heaviest[means[heaviest] >= LEAST_MEAN]])
    is_parallel = np.einsum("ki,kj->ij", *(split_off(x, columns)[1] for x in sides)) >= cosine
    is_parallel &= np.not_equal.outer(*marks)  # copies are cheap as they are, and stay copies
    return columns, float(is_parallel.mean())


def _unit_sample(rows: Compressed, weights: Any, p: float) -> tuple[Compressed, NDArray[Any]]:
    """Return some rows as vectors of length 1 whose squares follow |x|^p, and a mark for each.

    Copies have the same mark, and other rows hardly ever.
    """
    numbers = spread_over(rows.shape[0], SAMPLE_ROWS)
    count = len(numbers)
    lengths = rows.indptr[numbers + 1] - rows.indptr[numbers]
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    owners = np.arange(count).repeat(lengths)
    places = np.arange(len(owners)) + (rows.indptr[numbers] - indptr[:-1])[owners]
    values, columns = rows.data[places].astype(np.float64), rows.indices[places]
    with np.errstate(all="ignore"):
        terms = np.abs(values) ** p * (1 if weights is None else weights[columns].astype(float))
        units = np.copysign(np.sqrt(terms / np.bincount(owners, terms, count)[owners]), values)
        marks = np.bincount(owners, values * np.cos(columns, dtype=float), count)
    return Compressed(np.nan_to_num(units), columns, indptr, (count, rows.shape[1])), marks
