"""Turns a metric into coordinates for the tree and the screen, and says how well they measure it.

The margins rest on the manual's accuracy bounds, which hold for every distance returned.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._base.validation import FLOAT64
from mathops._distance.cpu import dense_rows
from mathops._distance.cpu.products import row_products
from mathops._distance.cpu.spec import KernelSpec, direct_spec
from mathops._distance.guards import DOT_GUARDS
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows
from mathops._pairs.scoring import TOLERANCES, has_row_of_small_integers

from .ruler import Ruler

# The coordinates of one side's rows, given `workers`.
Placement: TypeAlias = Callable[[Rows, int | None], NDArray[Any]]

FORMULA_CORES = "square", "absolute", "largest"
MOST_FORMULA_COLUMNS = 8  # in more, the scorer does not add the columns in their order
LARGEST_ERROR = 0.05  # relative; a wider margin would let in too many rows
SAMPLE_ROWS = 65
SAFE_EXPONENT = 200  # differences within this power of two of 1 have squares well in range


class Embedding(NamedTuple):
    """Coordinates whose scaled differences have a p-norm that the ruler relates to the metric."""

    place: Placement
    ruler: Ruler
    keeps_rows: bool  # equal coordinates mean equal rows
    p: float = 2
    scale: NDArray[Any] | None = None
    half_box: NDArray[Any] | None = None


def is_embeddable(metric: Any, itemsize: int) -> bool:
    """Tell from the metric and the arithmetic's size alone. The rows may still allow none."""
    if isinstance(metric, CallableMetric) or itemsize > 8:
        return False
    return metric.definition.core in _EMBEDDERS and metric.p >= 1 and not metric.epsilon


def has_embedding(pairs: Pairs) -> bool:
    is_dense = not (pairs.a.is_sparse or pairs.b.is_sparse)
    return is_dense and pairs.b.width > 0 and is_embeddable(pairs.metric, pairs.arithmetic.itemsize)


def embed(pairs: Pairs) -> Embedding | None:
    """Return the candidates' cached embedding, or None if no norm bounds the metric on them."""
    embedder = functools.partial(_EMBEDDERS[pairs.metric.definition.core], pairs)
    return pairs.b.cached(("embedding", pairs.arithmetic, pairs.result_type), embedder)


def sample_of(rows: Rows, place: Placement) -> NDArray[Any]:
    """Return the coordinates of some finite rows, enough to tell their middle and their scale."""
    sample = place(rows.take(spread_over(len(rows), SAMPLE_ROWS)), 1)
    return sample[np.isfinite(sample).all(axis=1)]


def weighted_rows(pairs: Pairs) -> Embedding:
    """Return coordinates that have the rows' weighted inner products."""
    spec = direct_spec(pairs.metric, pairs.arithmetic, pairs.b.width)
    scale = None if spec.weights is None else np.sqrt(spec.weights.astype(float))
    place = functools.partial(_prepare, spec, None, pairs.arithmetic)
    return Embedding(place, Ruler("length", 2, pairs.result_type, least=1, most=1), True, 2, scale)


def _p_norm(pairs: Pairs) -> Embedding | None:
    """The coordinates are the rows themselves, so each difference has a small relative error."""
    dtype, width = pairs.arithmetic, pairs.b.width
    spec = direct_spec(pairs.metric, dtype, width)
    p = math.inf if spec.core == "largest" else spec.p
    scale = np.ones(width) if spec.weights is None else spec.weights.astype(float) ** (1 / p)
    unit = _unit(sample_of(pairs.b, functools.partial(_prepare, spec, None, dtype)), scale)
    with np.errstate(over="ignore", under="ignore"):
        tree_scale = scale * unit
        half_box = None if spec.half_box is None else spec.half_box.astype(dtype)
    if not (tree_scale.min() > 2.0**-1000 and tree_scale.max() < 2.0**1000):
        return None

    rough_p = 1 if p < 4 / 3 else 2 if p <= 4 else math.inf  # the nearest, by 1 / p
    ratio = width ** (1 / rough_p - 1 / p)  # the two norms differ by at most this factor
    error = 2 * _tolerance(pairs)
    if spec.core in FORMULA_CORES:  # each term rounds a few times, and the sum once a column
        error = min(error, (width + 16) * float(np.finfo(pairs.result_type).eps))
    ruler = Ruler(
        "squared length" if pairs.metric.definition.is_squared else "length",
        rough_p,
        pairs.result_type,
        least=unit * min(ratio, 1) * (1 - error),
        most=unit * max(ratio, 1) * (1 + error),
        # Nearer rows have no column whose difference overflows.
        horizon=float(np.finfo(dtype).max) / 4 * min(scale.min(), 1),
    )
    if spec.core in FORMULA_CORES and width <= MOST_FORMULA_COLUMNS and dtype == pairs.result_type:
        weights = None if spec.weights is None else spec.weights.astype(dtype)
        lowest_sum = (spec.underflow_margin or 0) * float(np.finfo(dtype).tiny)
        ruler.use_formula(weights, half_box, spec.root == 2, 2 * lowest_sum)
    place = functools.partial(_prepare, spec, None if half_box is None else "wrap", dtype)
    return Embedding(place, ruler, True, rough_p, tree_scale, half_box)


def _unit(sample: NDArray[Any], scale: NDArray[Any]) -> float:
    """Return a power of two that brings typical differences into the safe range."""
    with np.errstate(over="ignore", under="ignore"):
        gaps = (np.abs(np.diff(sample / 2, axis=0)) * scale).max(axis=1)
    gaps = np.sort(gaps[gaps > 0])
    exponent = math.frexp(gaps[len(gaps) // 2])[1] if len(gaps) else 0
    return 1.0 if abs(exponent) < SAFE_EXPONENT else 2.0 ** -max(-900, min(exponent, 900))


def _angle(pairs: Pairs) -> Embedding:
    """The distance is half the squared chord between unit vectors.

    Below the dot form's guard, the scorer sums the squared differences of these very vectors, so
    the error is relative however short the chord is. Above it, the scorer and the vectors are each
    off by less than 2 tol in a chord of at least sqrt(guard). The exception is two rows of small
    integers, whose cosine the scorer takes from exact sums, in float64.
    """
    dtype, metric = pairs.arithmetic, pairs.metric
    spec, info = direct_spec(metric, dtype, pairs.b.width), np.finfo(dtype)
    error = _tolerance(pairs) * (1 + 4 / math.sqrt(DOT_GUARDS[dtype.itemsize]))
    pad = math.sqrt(info.tiny)  # for squares that underflow
    place = functools.partial(_prepare, spec, metric.definition.preparation, dtype)
    if metric.definition.preparation != "unit" or metric.weights is not None:
        place = functools.partial(_normalise_again, spec._replace(weights=None), place)
    elif has_row_of_small_integers(pairs.b.data, dtype):
        pad = 4 * max(float(info.eps), TOLERANCES[8])  # each vector is rounded three times
    ruler = Ruler(
        "half squared length", 2, pairs.result_type, least=1 - error, most=1 + error, pad=pad
    )
    return Embedding(place, ruler, False)


def _normalise_again(
    spec: KernelSpec, place: Placement, rows: Rows, workers: int | None
) -> NDArray[Any]:
    """The scorer takes centred or weighted unit vectors as it would any rows."""
    return _prepare(spec, "unit", spec.dtype, Rows(place(rows, workers)), workers)


def _haversine(pairs: Pairs) -> Embedding:
    """The distance is the arc between unit vectors, computed in float64 and then rounded."""
    dtype = pairs.result_type
    rounding = 4 * float(np.finfo(dtype).eps)
    pad = 2 * TOLERANCES[8] + rounding / 4  # each coordinate is rounded to `dtype`
    ruler = Ruler("arc", 2, dtype, least=1 - rounding, most=1 + rounding, pad=pad)
    if dtype == FLOAT64:
        ruler.use_formula()
    place = functools.partial(_prepare, direct_spec(pairs.metric, FLOAT64, 2), "sphere", dtype)
    return Embedding(place, ruler, False)


def _prepare(
    spec: KernelSpec, preparation: str | None, dtype: np.dtype[Any], rows: Rows, workers: int | None
) -> NDArray[Any]:
    rows = dense_rows.converted(rows, spec.dtype, workers)
    if preparation is not None:
        rows = dense_rows.prepared(rows, spec, preparation, workers)
    return dense_rows.as_rows(rows.data, dtype, workers)


def _mahalanobis(pairs: Pairs) -> Embedding | None:
    """Rows are whitened in float64, and are off by roundings of their distance from a centre."""
    width, info = pairs.b.width, np.finfo(pairs.arithmetic)
    matrix, scale = pairs.metric.matrix.astype(float), pairs.metric.matrix_scale.astype(float)
    sample = sample_of(pairs.b, _as_float64)
    if not (len(sample) and np.isfinite(matrix).all()):
        return None
    values, vectors = np.linalg.eigh(matrix)
    condition = values[-1] / values[0] if values[0] > values[-1] * 1e-15 else math.inf
    error = 4 * max(TOLERANCES[info.dtype.itemsize] * condition, _tolerance(pairs))
    if error > LARGEST_ERROR:
        return None
    # Centring, the factor and the product each round, for both rows. The candidate is no farther
    # from the centre than the query is, plus their distance.
    per_length = 2 * (width + 4) * math.sqrt(width * condition) * float(np.finfo(float).eps)
    ruler = Ruler(
        "length",
        2,
        pairs.result_type,
        least=1 - error - per_length,
        most=1 + error + per_length,
        pad=width**2 * float(info.tiny),
        pad_per_length=per_length,
        horizon=math.sqrt(info.max) * min(scale.min(), 1),
        least_of_infinite=0,
    )
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    factor = np.ascontiguousarray((vectors * np.sqrt(values)).T * scale)
    return Embedding(functools.partial(_whiten, centre, factor), ruler, False)


def _whiten(
    centre: NDArray[Any], factor: NDArray[Any], rows: Rows, workers: int | None
) -> NDArray[Any]:
    data = _as_float64(rows, workers)
    with np.errstate(over="ignore", invalid="ignore"):
        whitened = row_products(data - centre, factor, workers)
    if np.isnan(whitened).any():  # NaN must mark only the rows that had one
        whitened[np.isnan(whitened) & ~np.isnan(data).any(axis=1, keepdims=True)] = np.inf
    return whitened


def _as_float64(rows: Rows, workers: int | None) -> NDArray[Any]:
    return dense_rows.as_rows(rows.data, FLOAT64, workers)


def _tolerance(pairs: Pairs) -> float:
    return TOLERANCES[pairs.result_type.itemsize]


_EMBEDDERS: dict[str, Callable[[Pairs], Embedding | None]] = {
    "power": _p_norm,
    "unit_square": _angle,
    "chords": _haversine,
    "quadratic": _mahalanobis,
}
