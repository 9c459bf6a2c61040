"""Groups the rows that are equal, dense or sparse."""

import numpy as np

from mathops._distance.rows import Rows
from mathops._grouping.objects import unique_along
from mathops._grouping.types import Groups, Request
from mathops._sparse_input.types import Compressed

MULTIPLIER = np.uint32(2654435761)  # odd, and about 2^32 over the golden ratio


def find_copies(rows: Rows, workers: int | None) -> Groups:
    """Number the groups in the order of their first rows. Only dense rows come with `values`.

    The rows of a group are all equal. A few sparse ones may be left apart from their equals.
    """
    request = Request(True, True, True, is_sorted=False, dtype=np.dtype(np.intp), workers=workers)
    if not rows.is_sparse:
        return unique_along(rows.data, 0, request)
    matrix: Compressed = rows.data
    lengths, checksums = np.diff(matrix.indptr), np.zeros(len(rows))
    with np.errstate(all="ignore"):
        factors = matrix.indices.astype(np.uint32) * MULTIPLIER + MULTIPLIER
        terms = np.multiply(matrix.data, factors ^ (factors >> 15), dtype=np.float64)
        checksums[lengths > 0] = np.add.reduceat(terms, matrix.indptr[:-1][lengths > 0])
    groups = unique_along(checksums, None, request)

    originals = groups.first[groups.inverse]
    is_wrong = lengths != lengths[originals]
    checked = np.flatnonzero((originals != np.arange(len(rows))) & ~is_wrong)
    own, other = matrix.take(checked), matrix.take(originals[checked])
    differing = np.flatnonzero((own.data != other.data) | (own.indices != other.indices))
    is_wrong[checked[own.indptr.searchsorted(differing, "right") - 1]] = True
    if is_wrong.any():  # their checksums only happened to be equal
        originals[is_wrong] = np.flatnonzero(is_wrong)
        groups = unique_along(originals, None, request)
    return groups._replace(values=None)
