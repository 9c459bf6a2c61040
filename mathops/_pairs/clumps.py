"""Finds *clumps*: many rows that are nearly equal, though not exactly.

Bounds that suit the whole set cannot put such rows in order, so each would be scored against all
the rest of its clump. Searched apart, they get bounds on their own scale.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._distance.rows import Rows

from .copies import find_copies
from .survey import Survey, as_lengths, distances_of, has_lengths

TIGHTNESS = 256  # a typical length over a clump's; the screen's bytes resolve wider ones
FEWEST_SAMPLED = 4  # rows of a clump; a smaller one costs its rows less than brute force does
CLEARANCE = 8  # times a clump's radius, within which most rows are its own; on a curve few are
CHUNK_PAIRS = 2**20


class Clumps(NamedTuple):
    leaders: Rows  # a row of each clump
    radius: float  # as a length
    share: float  # of the search's pairs, that lie within a clump


def find_clumps(survey: Survey) -> Clumps | None:
    pairs, workers = survey.search.pairs, survey.search.workers
    if not has_lengths(pairs):
        return None
    lengths = as_lengths(pairs, survey.distances)
    if not len(finite := np.sort(lengths[np.isfinite(lengths)])):
        return None
    radius = float(finite[len(finite) // 2]) / TIGHTNESS
    if not _is_in_a_clump(lengths, radius).any():
        return None
    distinct = find_copies(survey.candidate_rows, 1).first  # exact copies are cheaper as such
    # The few sampled queries meet only some of the clumps.
    sample = survey.candidate_rows.take(distinct)
    between = as_lengths(pairs, distances_of(pairs, sample, sample, workers))
    leaders = np.unique((between[_is_in_a_clump(between, radius)] <= radius).argmax(axis=1))
    share = float((lengths[:, distinct] <= radius).sum()) / lengths.size
    return Clumps(sample.take(leaders), 2 * radius, share) if len(leaders) else None


def _is_in_a_clump(lengths: NDArray[np.float64], radius: float) -> NDArray[np.bool_]:
    """Test each row of `lengths`, which lead to the sampled candidates."""
    inside, around = ((lengths <= reach).sum(axis=1) for reach in (radius, CLEARANCE * radius))
    return (inside >= FEWEST_SAMPLED) & (2 * inside > around)


def in_clumps(survey: Survey, rows: Rows, clumps: Clumps) -> NDArray[np.bool_]:
    pairs, workers = survey.search.pairs, survey.search.workers
    leaders = clumps.leaders.borrowed()  # an index may keep them, and must not change
    is_inside, step = np.empty(len(rows), bool), CHUNK_PAIRS // len(leaders)
    for start in range(0, len(rows), step):
        distances = distances_of(pairs, leaders, rows.slice(start, step), workers)
        nearest = as_lengths(pairs, np.fmin.reduce(distances))
        is_inside[start : start + step] = nearest <= clumps.radius
    return is_inside
