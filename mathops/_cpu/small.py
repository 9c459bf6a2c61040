"""A short cut for small plain calls, on which the general checks cost more than the distances.

It gives the same bits as the general path, and leaves to that whatever it does not recognise.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._measure import Measure, choose_metric, make_measure
from .._metrics import Metric
from .._problem import Problem
from .._validation import FLOAT32, FLOAT64
from .dense_plan import dense_source, repays_packing
from .dense_source import RowSource, TileSource
from .engine import Kernel, Source
from .kernels import direct_options
from .runtime import target_name
from .store import store_all_pairs

MOST_WORK = 2**17  # pairs times columns: too little for a second thread
MOST_ROWS = 256


def small_distances(
    layout: str, a: Any, b: Any, metric: Any, params: dict[str, Any]
) -> NDArray[Any] | None:
    """Return the "condensed" or "matrix" distances, or None if this is no small plain call."""
    if not (type(a) is type(b) is np.ndarray and a.ndim == b.ndim == 2):
        return None
    (count_a, depth), (count_b, depth_b), dtype = a.shape, b.shape, a.dtype
    p = params.get("p")
    if not (
        depth == depth_b
        and 0 < count_a * count_b * depth <= MOST_WORK
        and count_a <= MOST_ROWS
        and dtype is b.dtype
        and (dtype is FLOAT64 or dtype is FLOAT32)
        and a.flags.carray
        and b.flags.carray
        and (metric is None or type(metric) is str)
        and (not params or (len(params) == 1 and type(p) in (int, float)))
    ):
        return None
    measure, kernel = _recipe(metric, p, dtype, depth, target_name())
    source: Source
    if kernel is not None:
        kind = TileSource if repays_packing(count_a, count_b, depth) else RowSource
        source = kind(kernel, a, b, count_a, count_b)
    elif measure.needs_estimate:
        return None
    else:
        source = dense_source(Problem(layout, measure, a, b, count_a, count_b, (), dtype, dtype), 1)
    out = np.empty(
        (count_a, count_b) if layout == "matrix" else count_a * (count_a - 1) // 2, dtype
    )
    store_all_pairs(source, out, layout, (), 1)
    return out


@functools.lru_cache(maxsize=256)
def _recipe(
    metric: str | None, p: float | None, dtype: np.dtype[Any], depth: int, target: str
) -> tuple[Measure, Kernel | None]:
    """Return the measure, and its kernel for `target` if that does not depend on the rows."""
    named, params = choose_metric(metric, {} if p is None else {"p": p})
    assert isinstance(named, Metric)
    measure = make_measure(named, params, depth)
    if named.core != "power" or measure.needs_estimate:
        return measure, None
    return measure, Kernel(dtype, **direct_options(measure, dtype, depth))
