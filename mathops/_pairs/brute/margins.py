"""How far a distance of the engine's fast forms can be from the scorer's own."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.engine import Source
from mathops._distance.cpu.plan import Plan
from mathops._distance.cpu.sparse_plan import to_dense
from mathops._distance.cpu.spec import NEGATED
from mathops._distance.guards import DOT_GUARDS
from mathops._distance.pairs import Pairs
from mathops._distance.rows import Rows
from mathops._pairs.scoring import TOLERANCES, has_row_of_small_integers

# Both distances are within their bound of the true one. The third covers taking the bound at a
# computed distance, and the roundings of this arithmetic.
BOUNDS_APART = 3
LARGEST_RELATIVE_MARGIN = 0.1  # up to here, that third does cover it


class Margin(NamedTuple):
    """The scorer is within ``relative * d + of_root * sqrt(d) + absolute`` of a distance d.

    With `scales`, which has a vector for each side, d is a lower bound instead, and the scorer is
    at most the product of the two rows' scales above it. `relative` is then only typical.
    """

    relative: float = 0
    of_root: float = 0
    absolute: float = 0
    scales: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None

    def at(self, distances: NDArray[Any]) -> NDArray[Any]:
        return self.relative * distances + self.of_root * np.sqrt(distances) + self.absolute


def margin_of(pairs: Pairs) -> Margin | None:
    """Apply the accuracy page's bound for the metric. Return None if it has none in terms of d."""
    tolerance = TOLERANCES[pairs.result_type.itemsize]
    apart, error = BOUNDS_APART * tolerance, pairs.metric.definition.error
    floor = 4 * float(np.finfo(pairs.result_type).tiny)  # the bounds are for normal numbers
    if error == "relative":  # the root multiplies a sum's error by 1 / p
        return Margin(apart / min(abs(pairs.metric.p) or 1, 1), 0, floor)
    if error == "angle":  # sqrt(true) < sqrt(d) + 2 tol
        return Margin(0, apart, 3 * apart * tolerance)
    if error == "absolute":
        return Margin(0, 0, apart)
    if error == "conditioned" and np.isfinite(pairs.metric.matrix).all():
        return _conditioned_margin(pairs, apart, floor)
    return None


def margin_of_blocks(pairs: Pairs, source: Source) -> Margin | None:
    """Tighten the margin of dense angles, which would leave near-duplicates in no order.

    Below half the guard, the tiles and the scorer sum the same squared differences of unit vectors,
    only in another order. Above it, sqrt(d) is at most d / sqrt(guard / 2). The exception is two
    rows of small integers in the direct form, since the scorer takes their cosine.
    """
    margin, metric = margin_of(pairs), pairs.metric
    is_sparse = pairs.a.is_sparse or pairs.b.is_sparse
    if margin is None or metric.definition.value != "angle" or is_sparse:
        return margin
    is_plain = metric.definition.preparation == "unit" and metric.weights is None
    is_direct, sides = source.kernel.spec.form.name == "direct", sorted([pairs.a, pairs.b], key=len)
    are_whole = (has_row_of_small_integers(rows.data, pairs.arithmetic) for rows in sides)
    if is_plain and is_direct and all(are_whole):
        return margin
    relative = margin.of_root / math.sqrt(DOT_GUARDS[pairs.arithmetic.itemsize] / 2)
    quantum = float(np.finfo(pairs.result_type).smallest_subnormal)  # by which each term may round
    return Margin(relative, 0, 2 * (pairs.b.width + 2) * quantum)


def lowered_products(pairs: Pairs, workers: int | None) -> tuple[Source, Margin]:
    """Plan lower bounds on the scorer's inner products, whose error is no function of their value.

    By Cauchy and Schwarz, the sizes of a pair's terms add up to at most the product of its rows'
    norms. So the tile and the scorer differ by less than `apart` times that, which the source
    subtracts. One long row then widens no other's bounds. The norms are padded, so that the margin
    also covers terms that underflow. One that overflows leaves its pairs with no bounds.
    """
    if pairs.a.is_sparse or pairs.b.is_sparse:
        pairs = pairs.map_rows(to_dense, "dense")
    plan = Plan(pairs, workers)
    plan.convert()
    plan.prepare("squared_norm")
    apart = BOUNDS_APART * TOLERANCES[pairs.result_type.itemsize]
    padding = float(np.finfo(plan.dtype).tiny) * (plan.spec.total + plan.a.width) / apart
    with np.errstate(all="ignore"):
        plan.change(lambda rows: Rows(rows.data, np.sqrt(rows.stats + padding)))
        scales = plan.both(lambda rows: math.sqrt(2 * apart) * rows.stats.astype(np.float64))
    plan.update(form=NEGATED._replace(guard=apart))
    return plan.source(), Margin(apart, scales=scales)


def _conditioned_margin(pairs: Pairs, apart: float, floor: float) -> Margin | None:
    """A quadratic form of g is off by at most `tol` times its matrix's trace times |g|^2."""
    values = np.linalg.eigvalsh(pairs.metric.matrix.astype(np.float64))
    rounding, apart = apart, BOUNDS_APART * TOLERANCES[pairs.arithmetic.itemsize]
    if len(values) and apart * values[-1] < LARGEST_RELATIVE_MARGIN * values[0]:
        return Margin(max(apart * values[-1] / values[0], rounding), 0, floor)
    if pairs.a.is_sparse or pairs.b.is_sparse:
        return None
    ends = [end.reduce(rows) for rows in pairs.matrices for end in (np.fmin, np.fmax)]
    with np.errstate(all="ignore"):
        spans = np.ptp(np.array(ends, np.float64), axis=0) * pairs.metric.matrix_scale
    absolute = math.sqrt(apart * len(values)) * math.hypot(*spans) + floor
    return Margin(rounding, 0, absolute) if math.isfinite(absolute) else None
