"""What a kernel is to compute: a metric by its definition, and the form in which it runs."""

import functools
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._distance.parameters import BoundMetric


class Form(NamedTuple):
    """A way to a metric's sums; ``_simd/distance/finish.hpp`` defines each.

    A pair that the form doubts is redone by the definition, so a form changes only the time
    that a distance takes and its last bits. "deferred" doubts every pair.
    """

    name: Literal[
        "direct",
        "guarded",
        "overlap",
        "cosine",
        "scaled_dot",
        "entropy",
        "counts",
        "negated",
        "deferred",
    ]
    core: str | None = None  # that runs in place of the definition's
    guard: float = 0
    floor: float = 0
    centre: NDArray[Any] | None = None  # subtracted from each row as it is packed
    column_scale: NDArray[Any] | None = None  # and this multiplies it
    result_scale: float = 1  # undoes a scaling of the rows


DIRECT, NEGATED = Form("direct"), Form("negated")


class KernelSpec(NamedTuple):
    """The arguments of a `Kernel`. ``_simd/distance/api.h`` explains the numbers."""

    dtype: np.dtype[Any]
    core: str
    value: str = "norm"
    form: Form = DIRECT
    p: float = 1
    root: float = 1
    divisor: float = 1
    total: float = 1
    underflow_margin: float | None = None  # None where a sum cannot leave the type's range
    epsilon: float = 0
    weights: NDArray[Any] | None = None
    half_box: NDArray[Any] | None = None
    scales: NDArray[Any] | None = None
    matrix: NDArray[Any] | None = None
    matrix_scale: NDArray[Any] | None = None


def direct_spec(metric: BoundMetric, dtype: np.dtype[Any], column_count: int) -> KernelSpec:
    """Follow the metric's formula. Both the dense and the sparse plans start from this."""
    core, total = metric.definition.core, metric.total_weight(column_count)
    spec = KernelSpec(dtype, core, metric.definition.value, total=total, weights=metric.weights)
    if core == "power":
        return _with_power(spec, metric, column_count)
    if core == "product":
        return spec._replace(form=NEGATED, underflow_margin=_weighted_margin(spec))
    if core == "unequal":
        return spec._replace(divisor=total)
    if core == "divergence":  # the rows will sum to `total`, and the core's logs are to base 2
        return spec._replace(root=2, divisor=2 * total / math.log(2))
    if core == "bray_curtis":
        return spec._replace(weights=metric.relative_weights())
    if core == "gower":  # its sum may overflow where its mean does not
        weights = metric.relative_weights()
        return spec._replace(weights=weights, scales=metric.scales, underflow_margin=0.0)
    if core in ("nan_square", "quadratic"):
        spec = spec._replace(p=2, root=2, underflow_margin=_underflow_margin(dtype))
    if core in ("unit_square", "quadratic"):  # these two only redo pairs
        spec = spec._replace(form=Form("direct", "square"))
    return spec._replace(matrix=metric.matrix, matrix_scale=metric.matrix_scale)


def _with_power(spec: KernelSpec, metric: BoundMetric, column_count: int) -> KernelSpec:
    core, root = metric.power_core(spec.dtype) if column_count else ("absolute", 1)
    margin = None
    if core == "absolute":
        margin = None if spec.weights is None else 0.0
    elif core not in ("largest", "smallest", "nonzero"):
        margin = _weighted_margin(spec)
    return spec._replace(
        core=core,
        p=metric.p if column_count else 1,
        root=root,
        underflow_margin=margin,
        half_box=metric.half_box,
        epsilon=metric.epsilon,
    )


def _weighted_margin(spec: KernelSpec) -> float:
    heaviest = 1 if spec.weights is None else float(spec.weights.max(initial=1))
    return _underflow_margin(spec.dtype) * heaviest


@functools.cache
def _underflow_margin(dtype: np.dtype[Any]) -> float:
    """In a sum this far above the smallest normal, terms that underflowed do not matter."""
    return 1 / float(np.finfo(dtype).eps)
