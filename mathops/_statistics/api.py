"""Summaries of the distances, without their matrix: `distance_histogram`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.device import check_device
from mathops._base.progress import staged_bar
from mathops._base.units import check_unit
from mathops._base.validation import MatrixLike
from mathops._distance.parameters import MetricLike
from mathops._distance.reading import read_sets

from .histogram import count_distances, read_edges


def distance_histogram(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    *,
    bins: ArrayLike,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[np.int64]:
    """Count the pairs of rows by their distance.

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The rows.
    XB : array_like or sparse array, shape (n, d), optional
        The rows to pair them with. By default each pair within `XA` counts once.
    bins : array_like, shape (k + 1,)
        Increasing edges, spaced in any way. A bin includes its lower edge, and the last
        includes both.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`. There is no GPU path.

    Returns
    -------
    ndarray of int64, shape (k,)
        The pairs in each bin. NaN, and distances outside the edges, are not counted.

    See Also
    --------
    radius_neighbors : The pairs within a distance.

    Notes
    -----
    The result is ``np.histogram(pdist(XA), bins)[0]``, or the same of `cdist`, but the
    distances are never stored. Only a pair within the :doc:`/guide/accuracy` bound of an
    edge can fall on its other side, and never one at an integer distance between rows of
    small integers. Pairs beyond the last edge are skipped as a radius search skips them.

    Examples
    --------
    >>> from mathops import distance_histogram
    >>> distance_histogram([[0], [1], [3], [7]], bins=[0, 2, 4, 6])
    array([1, 2, 2])
    """
    inputs = {"XA": XA} if XB is None else {"XA": XA, "XB": XB}
    check_device(device, *inputs.values())
    layout = "condensed" if XB is None else "matrix"
    pairs = read_sets(layout, inputs, metric, params, dtype, workers)
    check_unit(bins, "bins", pairs.unit)
    edges, total = read_edges(bins), math.prod(pairs.item_shape)
    with staged_bar(progress, total) as report:
        return count_distances(pairs, total, edges, workers, report)
