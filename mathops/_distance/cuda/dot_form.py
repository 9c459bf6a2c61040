"""Chooses whether a plan takes the tile of ``dot_tile.py``, and gives it what that reads."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._cuda.arrays import to_gpu, to_host
from mathops._distance.guards import DOT_GUARDS, SQUARED_DOT_GUARDS

from . import dot_tile
from .plan import Launcher, centre_of

# These follow from counts of instructions, not from timings.
FEWEST_COLUMNS = 32  # in narrower rows, finishing the pairs takes longer than their sums
FEWEST_ROWS = 128  # of each side, to fill a tile
FEWEST_STEPS = 2**31  # pairs times columns, which repay the sample's way to the host
SAMPLE_ROWS = 64  # of each side
MOST_REDONE = 1 / 256  # a thread redoes a pair alone, while the 31 others of its warp wait


def is_worth_it(plan: Launcher, count_a: int, count_b: int) -> bool:
    width = plan.a.shape[1]
    return (
        FEWEST_COLUMNS <= width <= dot_tile.WIDEST
        and min(count_a, count_b) >= FEWEST_ROWS
        and count_a * count_b * width >= FEWEST_STEPS
    )


def sums_squares(plan: Launcher) -> bool:
    """Tell whether the distances follow from the plain squared gaps of the plan's rows."""
    variant = plan.variant
    return variant.core == "square" and variant.gap == "plain" and variant.redo != "whitened"


def set_centre(plan: Launcher, centre: NDArray[Any]) -> None:
    """Have the tile read the rows about a centre, and find their squared norms about it."""
    weights, padding = plan.tables.get("weights"), (0, -len(centre) % dot_tile.ACROSS)
    scale = np.ones_like(centre) if weights is None else np.sqrt(to_host(weights))
    plan.set_table("centre", np.pad(centre, padding))
    plan.set_table("scale", np.pad(scale, padding))

    def norms(rows: Any) -> Any:
        about = Launcher(rows, to_gpu(centre[np.newaxis]))
        about.choices["core"] = "square"
        about.tables = {} if weights is None else {"weights": weights}
        return about.distances("paired", (0, len(rows)), (0, 1))

    plan.norms = plan.both(norms)


def try_guarded(plan: Launcher, count_a: int, count_b: int) -> None:
    """Take the form for all pairs of sets of these sizes, if few would be redone."""
    if not (sums_squares(plan) and is_worth_it(plan, count_a, count_b)):
        return
    value = plan.variant.value
    guard = (SQUARED_DOT_GUARDS if value == "total" else DOT_GUARDS)[plan.dtype.itemsize]
    # About another centre, the norms of unit rows could be too large for an angle's bound.
    centre = np.zeros(plan.a.shape[1], plan.dtype) if value == "angle" else centre_of(plan)
    a, b = (
        to_host(rows[to_gpu(spread_over(len(rows), SAMPLE_ROWS, shift))]).astype(float)
        for shift, rows in enumerate([plan.a, plan.b])
    )
    weights = to_host(plan.tables["weights"]) if "weights" in plan.tables else None
    is_whole = all((np.nan_to_num(rows) % 1 == 0).all() for rows in (a, b))
    with np.errstate(all="ignore"):
        a, b = ((rows - centre) * (1 if weights is None else np.sqrt(weights)) for rows in (a, b))
        norms = np.add.outer((a * a).sum(axis=1), (b * b).sum(axis=1))
        squares = norms - 2 * np.einsum("ik,jk", a, b)
        least = guard * norms + plan.numbers.get("lowest", 0)
        is_safe = (least <= squares) & (norms < np.finfo(plan.dtype).max)
    if is_safe.mean() < 1 - MOST_REDONE or (is_whole and weights is not None):
        return
    set_centre(plan, centre)
    # Integers keep exact results only while these sums are exact.
    longest = math.fsum(float(norms.max()) for norms in plan.norms or ()) if is_whole else 0
    if longest <= 2 ** np.finfo(plan.dtype).nmant:
        plan.numbers["guard"], plan.is_guarded = guard, True
