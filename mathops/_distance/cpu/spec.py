"""Each metric's kernel by its definition, as the dense and the sparse plans both start from it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.parameters import Measure

from .prepare import Values

# Metrics that do not change when all values are scaled, but whose sums can overflow.
SCALE_FREE_CORES = ("canberra", "bray_curtis")


def direct_options(measure: Measure, dtype: np.dtype[Any], column_count: int) -> dict[str, Any]:
    """Return the arguments of the `Kernel` that follows the metric's formula."""
    metric, weights = measure.metric, measure.weights
    core = metric.core
    if core == "power":
        return _power_options(measure, dtype, column_count)
    total = measure.total_weight(column_count)
    options = {"core": core, "value": metric.value, "weights": weights, "total": total}
    if core == "unequal":
        options["divisor"] = total
    elif core == "divergence":  # the rows will sum to `total`, and the core's logs are to base 2
        options.update(root=2, divisor=2 * total / math.log(2))
    elif core == "nan_square":
        options.update(p=2, root=2, underflow_margin=_underflow_margin(dtype))
    elif core == "unit_square":
        options.update(core="square", exact=core)
    elif core == "quadratic":
        options.update(core="square", exact=core, p=2, root=2)
        options.update(matrix=measure.matrix, matrix_scale=measure.matrix_scale)
        options["underflow_margin"] = _underflow_margin(dtype)
    elif core == "bray_curtis" and weights is not None and weights.size:
        options["weights"] = np.ldexp(weights, -np.frexp(weights.max())[1])
    return options


def _power_options(measure: Measure, dtype: np.dtype[Any], column_count: int) -> dict[str, Any]:
    core, root = measure.power_core(dtype) if column_count else ("absolute", 1)
    weights = measure.weights
    margin = None
    if core == "absolute":
        margin = None if weights is None else 0.0
    elif core not in ("largest", "smallest", "nonzero"):
        margin = _underflow_margin(dtype)
        if weights is not None:
            margin *= max(float(weights.max()), 1)
    return {
        "core": core,
        "p": measure.p if column_count else 1,
        "root": root,
        "total": measure.total_weight(column_count),
        "underflow_margin": margin,
        "weights": weights,
        "half_box": measure.half_box,
        "epsilon": measure.epsilon,
    }


@functools.cache
def _underflow_margin(dtype: np.dtype[Any]) -> float:
    """In a sum this far above the smallest normal, terms that underflowed do not matter."""
    return 1 / float(np.finfo(dtype).eps)


def overflow_guard(values: Values, dtype: np.dtype[Any], terms: int) -> float:
    """Return a power of two that keeps a sum of ``|a| + |b|`` over `terms` columns finite."""
    factor = 2.0 ** -(terms.bit_length() + 1)
    limit = float(min(np.finfo(dtype).max, np.finfo(float).max)) * factor
    return factor if max(values.highest, -values.lowest) > limit else 1.0


def has_exact_cosines(squared_norms: Values, survey_rows: Callable[[], Values]) -> bool:
    """Tell whether the rows are whole numbers so small that the cosine form needs no guard.

    In float64 their dot products are exact, so equal angles get equal distances. A distance
    is then 0 or above 1 / (2 |x|^2 |y|^2), where one rounding of 1 is within the tolerance.
    """
    return squared_norms.is_whole and squared_norms.highest <= 800 and survey_rows().is_whole


def inverse_roots(squared_norms: NDArray[Any]) -> NDArray[Any]:
    """Return the statistics of the form "scaled_dot"."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 1 / np.sqrt(squared_norms)


def is_binary(values: Values) -> bool:
    return values.is_whole and not values.has_nan and values.lowest >= 0 and values.highest <= 1
