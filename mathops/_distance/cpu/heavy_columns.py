"""Finds the few columns of sparse rows, if any, that make many rows nearly parallel.

A column of years does that, as do the counts of the commonest words. A distance computed from the
two rows' overlap then loses its digits to cancellation, and the pair has to be redone by merging
the rows. So these columns are taken out, and their differences are summed as in dense rows.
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
BUCKETS = 2**13  # about one for each entry of a sample of usual rows
MOST_MERGED = 0.004  # of all pairs: a merge costs some hundred times what any other pair does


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
    given = (a,) if b is a else (a, b)
    samples = [_sampled_rows(rows) for rows in given]
    sides = [_unit_rows(rows, weights, p) for rows in samples]
    if not len(columns := _heaviest_columns(sides)):
        return columns, 0
    parts, checksums = [split_off(x, columns)[1] for x in sides], [_checksums(x) for x in samples]
    is_parallel = np.einsum("ki,kj->ij", parts[0], parts[-1]) >= cosine
    is_parallel &= np.not_equal.outer(checksums[0], checksums[-1])  # duplicate rows are cheap
    return columns, float(is_parallel.mean())


def _heaviest_columns(sides: list[Compressed]) -> NDArray[Any]:
    indices = np.concatenate([x.indices for x in sides])
    shares = np.concatenate([np.abs(x.data) / (x.shape[0] * len(sides)) for x in sides])
    buckets = indices & (BUCKETS - 1)  # mostly all are too light, and nothing is left to sort
    may_be_heavy = np.bincount(buckets, shares)[buckets] >= LEAST_MEAN
    used, inverse = np.unique(indices[may_be_heavy], return_inverse=True)
    means = np.bincount(inverse, shares[may_be_heavy], len(used))
    heaviest = np.argsort(-means, kind="stable")[:MOST_HEAVY]
    return np.sort(used[heaviest[means[heaviest] >= LEAST_MEAN]])


def _sampled_rows(rows: Compressed) -> Compressed:
    return rows.take(spread_over(rows.shape[0], SAMPLE_ROWS)).astype(np.dtype(np.float64))


def _row_sums(rows: Compressed, values: NDArray[Any]) -> NDArray[Any]:
    count = rows.shape[0]
    return np.bincount(np.arange(count).repeat(np.diff(rows.indptr)), values, count)


def _unit_rows(rows: Compressed, weights: Any, p: float) -> Compressed:
    """Return vectors of length 1 whose squares follow |x|^p."""
    with np.errstate(all="ignore"):
        terms = np.abs(rows.data) ** p
        if weights is not None:
            terms *= weights[rows.indices].astype(float)
        sizes = np.sqrt(terms / _row_sums(rows, terms).repeat(np.diff(rows.indptr)))
    return rows._replace(data=np.copysign(np.fmax(sizes, 0), rows.data))  # NaN becomes 0


def _checksums(rows: Compressed) -> NDArray[Any]:
    """Duplicate rows have the same checksum, and other rows almost never do."""
    with np.errstate(all="ignore"):
        return _row_sums(rows, rows.data * np.cos(rows.indices, dtype=float))
