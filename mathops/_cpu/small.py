"""A short cut for small plain calls, on which the general checks cost more than the distances.

It gives the same bits as the general path, and leaves to that whatever it does not recognise.
"""

import functools
from typing import Any

import numpy as np

from .._measure import Measure, choose_metric, make_measure
from .._metrics import Metric
from .._problem import Problem
from .._validation import FLOAT16, float_result_type
from .dense_plan import as_rows, dense_source, repays_packing, repays_survey
from .dense_source import RowSource, TileSource
from .engine import Kernel, Source
from .kernels import direct_options
from .runtime import target_name
from .store import store_all_pairs, store_paired

MOST_WORK = 2**17  # pairs times columns: too little for a second thread
MOST_ROWS = 256


def small_distances(
    layout: str, a: Any, b: Any, metric: Any, params: dict[str, Any], epsilon: float = 0.0
) -> Any:
    """Return the distances in a `Problem`'s layout, or None if this is no small plain call."""
    if not type(a) is type(b) is np.ndarray:
        return None
    is_paired = layout == "paired"
    if is_paired and a.ndim == b.ndim == 1:
        result = small_distances(layout, a[np.newaxis], b[np.newaxis], metric, params, epsilon)
        return None if result is None else result[0]
    if not a.ndim == b.ndim == 2:
        return None
    (count_a, depth), (count_b, depth_b) = a.shape, b.shape
    pairs = count_a if is_paired else count_a * count_b
    p = params.get("p")
    if not (
        depth == depth_b
        and 0 < pairs * depth <= MOST_WORK
        and (count_a == count_b if is_paired else count_a <= MOST_ROWS)
        and (metric is None or type(metric) is str)
        and (not params or (len(params) == 1 and type(p) in (int, float)))
    ):
        return None
    recipe = _recipe(metric, p, epsilon, a.dtype, b.dtype, depth, target_name())
    if recipe is None:
        return None

    measure, dtype, kernel = recipe
    source: Source
    if kernel is None or (not is_paired and repays_survey(count_a, count_b)):
        source = dense_source(Problem(layout, measure, a, b, count_a, count_b, (), dtype, dtype), 1)
    else:
        kind = (
            TileSource if not is_paired and repays_packing(count_a, count_b, depth) else RowSource
        )
        rows = as_rows(a, dtype)
        source = kind(kernel, rows, rows if b is a else as_rows(b, dtype), count_a, count_b)
    if is_paired:
        out = np.empty(pairs, dtype)
        store_paired(source, out, (), 1)
    else:
        out = np.empty((count_a, count_b) if layout == "matrix" else (pairs - count_a) // 2, dtype)
        store_all_pairs(source, out, layout, (), 1)
    return out


@functools.lru_cache(maxsize=256)
def _recipe(
    metric: str | None,
    p: float | None,
    epsilon: float,
    type_a: np.dtype[Any],
    type_b: np.dtype[Any],
    depth: int,
    target: str,
) -> tuple[Measure, np.dtype[Any], Kernel | None] | None:
    """Return the measure, the result's type, and a kernel for `target` if the rows have no say."""
    if type_a.kind not in "biuf" or type_b.kind not in "biuf":
        return None
    named, params = choose_metric(metric, {} if p is None else {"p": p})
    assert isinstance(named, Metric)
    measure = make_measure(named, params, depth)._replace(epsilon=epsilon)
    dtype = float_result_type(type_a, type_b)
    if measure.needs_estimate or dtype == FLOAT16:
        return None
    if named.core != "power":
        return measure, dtype, None
    return measure, dtype, Kernel(dtype, **direct_options(measure, dtype, depth))
