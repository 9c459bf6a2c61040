"""Keeps large integers apart, for a metric of equality.

The kernels compare floats, and float64 merges integers past 2**53, such as 64-bit hashes. A metric
that only asks whether values are equal gets a code in place of each large one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import FLOAT64, LARGEST_EXACT_FLOAT, has_large_values
from mathops._grouping import objects
from mathops._grouping.types import Request

from .rows import Rows

LARGEST_EXACT_FLOAT32 = 2**24


def has_large_integers(values: Any, limit: int = LARGEST_EXACT_FLOAT) -> bool:
    """Tell whether floats that are exact only below `limit` could merge some of the values."""
    if values.dtype.kind == "O":  # the reader keeps objects for no other reason
        return True
    if values.size and not any(values.strides):  # one value repeated, as in a GPU array's outline
        values = values[(slice(1),) * values.ndim]
    return values.dtype.kind in "iu" and has_large_values(values, limit)


def stored_values(rows: Rows) -> NDArray[Any]:
    return rows.data.data if rows.is_sparse else rows.data


def encode(
    rows: Rows, codebook: NDArray[Any] | None, workers: int | None
) -> tuple[Rows, NDArray[Any]]:
    """Return float rows in which large values are equal only if they were, and the codebook.

    That lists the large values of the first side encoded, in order. The other side's are looked up
    in it. Those not found share one code, since they are never compared with each other.
    """
    values = stored_values(rows)
    floats = values.astype(values.dtype if values.dtype.char == "g" else FLOAT64)
    is_large = (np.abs(floats) >= LARGEST_EXACT_FLOAT) & np.isfinite(floats)
    found = objects.unique_along(values[is_large], None, Request(inverse=True, workers=workers))
    distinct, places = found.values, np.arange(len(found.values))
    if codebook is None:
        codebook = distinct
    else:
        known = codebook
        if known.dtype != distinct.dtype:  # NumPy would compare them as float64
            known, distinct = known.astype(object), distinct.astype(object)
        places = np.searchsorted(known, distinct)
        places[places == np.searchsorted(known, distinct, "right")] = len(known)
    floats[is_large] = (LARGEST_EXACT_FLOAT + 2.0 * places)[found.inverse]  # float64's steps there
    return Rows(rows.data._replace(data=floats) if rows.is_sparse else floats), codebook
