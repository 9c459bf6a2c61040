"""The scorer of a search, and how far any other distance of the engine's can be from its own."""

import math
from typing import NamedTuple

import numpy as np

from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.store import make_source
from mathops._distance.pairs import Pairs
from mathops._neighbors.search import Search

# The accuracy page's `tol`, by the type's size.
TOLERANCES = {4: 1e-5, 8: 1e-13}
# Both distances are within their bound of the true one. The third covers taking the bound at a
# computed distance, and the roundings of this arithmetic.
BOUNDS_APART = 3
LARGEST_RELATIVE_MARGIN = 0.1  # up to here, that third does cover it


class Margin(NamedTuple):
    """The scorer is within ``relative * d + of_root * sqrt(d) + absolute`` of a distance d."""

    relative: float = 0
    of_root: float = 0
    absolute: float = 0


def make_scorer(search: Search, threads: int) -> Scorer:
    source = make_source(search.pairs._replace(layout="paired"), search.workers)
    return Scorer(source, search.pairs.result_type, threads)


def margin_of(pairs: Pairs) -> Margin | None:
    """Apply the accuracy page's bound for the metric. Return None if it has none."""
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


def _conditioned_margin(pairs: Pairs, apart: float, floor: float) -> Margin | None:
    """A quadratic form of g is off by at most `tol` times its matrix's trace times |g|^2."""
    values = np.linalg.eigvalsh(pairs.metric.matrix.astype(np.float64))
    if len(values) and apart * values[-1] < LARGEST_RELATIVE_MARGIN * values[0]:
        return Margin(apart * values[-1] / values[0], 0, floor)
    if pairs.a.is_sparse or pairs.b.is_sparse:
        return None
    ends = [end.reduce(rows) for rows in pairs.matrices for end in (np.fmin, np.fmax)]
    with np.errstate(all="ignore"):
        spans = np.ptp(np.array(ends, np.float64), axis=0) * pairs.metric.matrix_scale
    absolute = math.sqrt(apart * len(values)) * math.hypot(*spans) + floor
    return Margin(0, 0, absolute) if math.isfinite(absolute) else None
