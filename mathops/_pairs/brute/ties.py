"""Finds in a sample what slows a selection: many ties, or candidates that come ever nearer."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.guards import DOT_GUARDS
from mathops._distance.pairs import Pairs
from mathops._pairs import costs
from mathops._pairs.survey import Survey, distances_of, sample_numbers

from .margins import Margin

MOST_RECORDS = 25  # of 512 in random order, 7 are nearer than all before them
FEWEST_TIED = 0.04  # of the candidates; scoring fewer alone costs less than the row loop does
TIES_SAMPLED_ONE_IN = 4  # candidates; ties that end within so many cost little


def come_ever_nearer(sample: NDArray[Any]) -> bool:
    """Tell whether the candidates' order would make most of them the nearest for a while."""
    records = sample[:, 1:] < np.fmin.accumulate(sample, axis=1)[:, :-1]
    return bool(records.sum(axis=1).mean() > MOST_RECORDS)


def row_loop_cost(pairs: Pairs) -> float:
    return costs.ROW_LOOP_PAIR + costs.ROW_LOOP_BYTE * pairs.b.width * pairs.arithmetic.itemsize


def scoring_cost(pairs: Pairs, sample: NDArray[Any] | None) -> float:
    """Estimate what the scorer's plan adds to the tile's cost of a pair, from some distances."""
    metric, least = pairs.metric, row_loop_cost(pairs)
    if metric.definition.needs_matrix:
        return costs.PAIR_ALONE + least * pairs.b.width
    if metric.definition.value == "angle":
        guard = DOT_GUARDS[min(pairs.arithmetic.itemsize, 8)]
        redone = 0.1 if sample is None else float((sample < guard).mean())
        return least + redone * (costs.PAIR_ALONE + costs.HEAVY_ROW_LOOP * least)
    is_light = metric.is_signed or (metric.definition.is_p_norm and metric.p in (1, 2, 3, math.inf))
    return least if is_light and metric.half_box is None else costs.HEAVY_ROW_LOOP * least


def are_tied(survey: Survey, margin: Margin | None) -> bool:
    """Tell whether scoring all pairs together beats scoring alone those too near a k-th to tell."""
    pairs, k, sample = survey.search.pairs, survey.neighbors, survey.distances
    together = scoring_cost(pairs, sample)
    most = (together - row_loop_cost(pairs)) / (together + costs.PAIR_ALONE)
    most = max(most, FEWEST_TIED) if margin is not None else FEWEST_TIED
    radii = np.inf if survey.search.radii is None else survey.search.radii[survey.queries, None]
    if _tied_share(sample, margin, radii, k * sample.shape[1] // pairs.count_b + 2) < most:
        return False
    if (size := pairs.count_b // TIES_SAMPLED_ONE_IN) > sample.shape[1]:  # nearer rows may end them
        sides = pairs.a.take(survey.queries), pairs.b.take(sample_numbers(pairs.count_b, size))
        sample = distances_of(pairs, *sides, survey.search.workers)
    return _tied_share(sample, margin, radii, k) >= most


def _tied_share(distances: NDArray[Any], margin: Margin | None, radii: Any, rank: int) -> float:
    """Return the median over the queries. The few with far more ties are searched again later."""
    rank = min(rank, distances.shape[1] - 1)
    last = np.minimum(np.partition(distances, rank, axis=1)[:, rank, np.newaxis], radii)
    with np.errstate(all="ignore"):
        is_tied = np.abs(distances - last) <= 2 * (margin or Margin()).at(np.abs(last))
    return float(np.median(is_tied.mean(axis=1)))
