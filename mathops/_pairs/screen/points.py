"""Turns a metric into the Euclidean distance between float32 points."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from mathops._distance.cpu import dense_rows
from mathops._distance.cpu.products import row_products
from mathops._distance.cpu.spec import direct_spec
from mathops._distance.pairs import Pairs
from mathops._distance.rows import Rows
from mathops._distance.whitening import square_root_factor
from mathops._pairs.scoring import Margin, margin_of

from .screen_points import embed

SAMPLE_ROWS = 64  # their median is well among the data, whatever the outliers
EMBEDDING_NANOSECONDS = 1.5  # for each value
WHITENED_CHUNK_VALUES = 2**20  # bounds the float64 copies
# With factors in this range, a difference that overflows float64 is truly beyond the horizon.
LARGEST_FACTOR = 2.0**400
MOST_WHITENING_ERROR = 2.0**-26  # of a point's length; its stated error has that much to spare


class Points(NamedTuple):
    coordinates: NDArray[np.float32]
    errors: NDArray[np.float32]  # how far each is from where it should be; infinite if odd


class Embedding(NamedTuple):
    """Points t apart stand for rows at ``unit * t``, or ``unit * t**2`` if `is_squared`.

    The scorer's distance is within `margin` of that. An odd point is beyond the horizon, or
    else its distances are NaN.
    """

    unit: float
    is_squared: bool
    margin: Margin
    centre: NDArray[np.float64]
    factors: NDArray[np.float64]
    whitening: NDArray[np.float64] | None

    def points(self, pairs: Pairs, rows: Rows, workers: int | None) -> Points:
        matrix = _matrix(pairs, rows, workers)
        points = Points(np.empty(matrix.shape, np.float32), np.empty(len(matrix), np.float32))
        threads = thread_count(workers, matrix.size * EMBEDDING_NANOSECONDS)
        if self.whitening is None:
            embed(matrix, _is_angle(pairs), self.centre, self.factors, *points, threads)
            return points
        step, origin = max(WHITENED_CHUNK_VALUES // rows.width, 1), np.zeros(rows.width)
        for start in range(0, len(matrix), step):
            part = slice(start, start + step)
            with np.errstate(all="ignore"):
                whitened = row_products(matrix[part] - self.centre, self.whitening, workers)
            outputs = points.coordinates[part], points.errors[part]
            embed(whitened, False, origin, self.factors, *outputs, threads)
        return points


def is_euclidean(pairs: Pairs) -> bool:
    """Tell whether the metric may have an embedding."""
    metric, definition = pairs.metric, pairs.metric.definition
    is_norm = definition.is_p_norm and metric.p == 2 and metric.half_box is None
    return is_norm or _is_angle(pairs) or definition.needs_matrix


def choose_embedding(pairs: Pairs, workers: int | None) -> Embedding | None:
    """Centre and scale for the candidates, or return None if float64 has no room for that."""
    metric, margin = pairs.metric, margin_of(pairs)
    sample = _matrix(pairs, pairs.b, workers)[spread_over(pairs.count_b, SAMPLE_ROWS)].astype(float)
    factors, whitening = np.ones(pairs.b.width), None
    if margin is None:
        return None
    with np.errstate(all="ignore"):
        if _is_angle(pairs):
            sample /= np.abs(sample).max(axis=1, keepdims=True)
            sample /= np.linalg.norm(sample, axis=1, keepdims=True)
        elif metric.definition.needs_matrix:
            if (whitening := _whitening(pairs, margin)) is None:
                return None
        elif metric.weights is not None:
            factors = np.sqrt(metric.weights).astype(float)
        sample = sample[np.isfinite(sample).all(axis=1)]
        if not len(sample):
            return None
        centre = np.sort(sample, axis=0)[len(sample) // 2]
        gaps = (sample - centre) * factors if whitening is None else (sample - centre) @ whitening.T
        spreads = np.sort(np.abs(gaps).max(axis=1))
        spread = float(spreads[len(sample) // 2] or spreads[-1] or 1)
        factors /= spread
    if not ((factors > 1 / LARGEST_FACTOR) & (factors < LARGEST_FACTOR)).all():
        return None
    if not 1 / LARGEST_FACTOR < spread < LARGEST_FACTOR:
        return None
    is_squared = metric.definition.is_squared or _is_angle(pairs)
    unit = spread**2 / (2 if _is_angle(pairs) else 1) if is_squared else spread
    return Embedding(unit, is_squared, margin, centre, factors, whitening)


def _is_angle(pairs: Pairs) -> bool:
    return bool(pairs.metric.definition.value == "angle")


def _matrix(pairs: Pairs, rows: Rows, workers: int | None) -> NDArray[Any]:
    """Return the rows that the scorer reads, or ones of the same directions."""
    metric, preparation = pairs.metric, pairs.metric.definition.preparation
    if preparation is None or (preparation == "unit" and metric.weights is None):
        return rows.data
    rows = dense_rows.converted(rows, pairs.arithmetic, workers)
    spec = direct_spec(metric, pairs.arithmetic, rows.width)
    return dense_rows.prepared(rows, spec, preparation, workers).data


def _whitening(pairs: Pairs, margin: Margin) -> NDArray[np.float64] | None:
    """Factor VI, if it is so well conditioned that whitening in float64 loses nothing here."""
    if not margin.relative:  # an absolute margin holds only for the rows that it was made for
        return None
    matrix = pairs.metric.matrix.astype(np.float64)
    factor = square_root_factor(matrix, matrix.dtype)
    error = len(matrix) ** 1.5 * math.sqrt(np.linalg.cond(matrix)) * np.finfo(float).eps
    if factor is None or error > MOST_WHITENING_ERROR:
        return None
    return (factor * pairs.metric.matrix_scale).astype(np.float64)
