"""Says why a distance is NaN or infinite: which row is at fault, and what cures it.

An algorithm raises `NotFinite` for the first such pair that it meets. The public function catches
that, and raises what `explain_rows` makes of it. `check_rows` finds most such pairs beforehand.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._pairs.survey import distances_of, own_distances

from .types import NotFinite

SCANNED_VALUES = 2**20  # at a time
FEWEST_CHECKED_ROWS = 1024  # all pairs of fewer take about a millisecond


def check_rows(pairs: Pairs, workers: int | None) -> None:
    """Raise `NotFinite` in linear time for a row with a NaN, or the like. `pairs` is completed."""
    if pairs.count_a < FEWEST_CHECKED_ROWS or not isinstance(pairs.metric, BoundMetric):
        return
    pairs = pairs._replace(layout="paired", result_type=pairs.arithmetic)
    distances = distances_of(pairs, pairs.a, pairs.a.slice(0, 1), workers)
    for row in (1 + np.flatnonzero(~np.isfinite(distances[1:]))[:1]).tolist():
        own = own_distances(pairs, pairs.a.take(np.array([0, row])), workers)
        if np.isnan([distances[row], *own]).any():  # a mere overflow is left to the algorithm
            raise NotFinite(0, row, distances[row])


def explain_rows(error: NotFinite, pairs: Pairs, *, needs_euclidean: bool = False) -> ValueError:
    """`pairs` is as it was read from the caller's rows, before `complete`."""
    first, second = sorted(error.args[:2])
    suspects = _Suspects(pairs, first, second)
    if not isinstance(pairs.metric, BoundMetric):
        found = suspects.bad_value() if pairs.a.dtype.kind == "f" else None
        return ValueError(
            f"{error} according to the metric function{f', and {found}' if found else ''}. Make "
            "the function return a finite number for such rows, or drop them"
        )
    cause = (
        _bad_parameter(pairs.metric)
        or _bad_value(suspects, needs_euclidean)
        or _undefined_row(suspects)
        or _undefined_pair(suspects)
        or _out_of_range(suspects, error.args[2])
    )
    return ValueError(f"all distances must be finite, but {cause}")


class _Suspects:
    """The two rows of a bad pair, made dense, in the `columns` whose weight is not 0.

    Of the columns in which two sparse rows are both 0, only one is kept.
    """

    def __init__(self, pairs: Pairs, first: int, second: int) -> None:
        self.pairs, self.numbers = pairs, (first, second)
        rows = pairs.a.take(np.array(self.numbers, np.intp)).data
        kept = getattr(pairs.metric, "kept_columns", None)
        if not pairs.a.is_sparse:
            self.columns, self.values = np.arange(pairs.a.width), rows
        else:
            stored = np.unique(rows.indices)
            few = np.arange(min(len(stored) + 1, pairs.a.width))
            spare = np.setdiff1d(few if kept is None else np.flatnonzero(kept), stored)[:1]
            self.columns = np.union1d(stored, spare)
            places = self.columns.searchsorted(rows.indices)
            narrow = rows._replace(indices=places, shape=(2, len(self.columns)))
            self.values = narrow.dense_rows(0, 2)
        if kept is not None:
            is_kept = kept[self.columns]
            self.columns, self.values = self.columns[is_kept], self.values[:, is_kept]

    @property
    def both(self) -> str:
        return "rows {} and {}".format(*self.numbers)

    @property
    def rounded(self) -> NDArray[Any]:
        """The values as the arithmetic sees them."""
        with np.errstate(all="ignore"):
            return self.values.astype(self.pairs.arithmetic)

    def find(self, is_bad: NDArray[np.bool_], what: str) -> str | None:
        """Describe the first value that is marked."""
        for side, place in np.argwhere(is_bad)[:1]:
            return f"row {self.numbers[side]} has {what} in column {self.columns[place]}"
        return None

    def missing(self) -> str | None:
        return self.find(np.isnan(self.values), "a missing value (NaN)")

    def infinite(self) -> str | None:
        return self.find(np.isinf(self.values), "an infinite value")

    def bad_value(self) -> str | None:
        return self.missing() or self.infinite()


def skips_missing_values(metric: BoundMetric) -> bool:
    return metric.definition.reads_tables or metric.definition.core.startswith("nan_")


def _bad_parameter(metric: BoundMetric) -> str | None:
    if metric.weights is not None and np.isnan(metric.weights).any():
        return "V holds NaN; compute it without the missing values, as np.nanvar does"
    if metric.matrix is not None and not np.isfinite(metric.matrix).all():
        return "VI is not finite; compute it from rows that have no missing or infinite value"
    return None


def _bad_value(suspects: _Suspects, needs_euclidean: bool) -> str | None:
    pairs, metric = suspects.pairs, suspects.pairs.metric
    if metric.definition.reads_equality or metric.definition.reads_truth:
        return None
    if metric.needs_estimate:  # one bad row spoils V or VI, and with it every distance
        row = _first_bad_row(pairs)
        suspects = suspects if row is None else _Suspects(pairs, row, row)
    if not skips_missing_values(metric) and (found := suspects.missing()):
        cure = "drop such rows or impute the missing values"
        is_plain = metric.weights is None and metric.half_box is None
        if metric.definition.is_p_norm and is_plain:
            other = "pdist(rows, 'nan_euclidean')" if needs_euclidean else "metric='nan_euclidean'"
            cure += f", or pass {other}, which ignores missing values"
        elif metric.definition.preparation == "centred_unit":
            cure += ", or pass metric='nan_correlation', which ignores missing values"
        return f"{found}; {cure}"
    if found := suspects.infinite():
        return f"{found}; drop such rows, or replace the value"
    if found := suspects.find(
        np.isinf(suspects.rounded), f"a value too large for {pairs.arithmetic}"
    ):
        return f"{found}; scale the rows down, or pass dtype=np.{pairs.a.dtype.type.__name__}"
    return None


def _first_bad_row(pairs: Pairs) -> int | None:
    kept = pairs.metric.kept_columns

    def is_bad(values: NDArray[Any]) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            values = values.astype(pairs.arithmetic, copy=False)
        return np.isinf(values) if skips_missing_values(pairs.metric) else ~np.isfinite(values)

    rows = pairs.a.data
    if pairs.a.is_sparse:  # no metric with an estimate takes both sparse rows and weights
        for at in np.flatnonzero(is_bad(rows.data))[:1]:
            return int(rows.indptr.searchsorted(at, "right")) - 1
        return None
    step = SCANNED_VALUES // max(pairs.a.width, 1) + 1
    for start in range(0, len(rows), step):
        marks = is_bad(rows[start : start + step])
        for at in np.flatnonzero(marks.any(axis=1, where=True if kept is None else kept))[:1]:
            return start + int(at)
    return None


def _undefined_row(suspects: _Suspects) -> str | None:
    """Find a row that has no distance to any other."""
    metric, arithmetic = suspects.pairs.metric, suspects.pairs.arithmetic
    name, preparation = metric.definition.name, metric.definition.preparation
    if not len(suspects.columns):
        return f"{name} is undefined without columns; give at least one column a positive weight"
    if preparation == "simplex" and (
        found := suspects.find(suspects.values < 0, "a negative value")
    ):
        return f"{found}, and {name} needs probabilities; clip at 0, or use another metric"
    where = "" if metric.kept_columns is None else " in the columns whose weight is not 0"
    for row, given, values in zip(suspects.numbers, suspects.values, suspects.rounded, strict=True):
        if skips_missing_values(metric) and np.isnan(values).all():
            return f"every value of row {row} is missing{where}; drop such empty rows"
        if preparation in ("unit", "simplex") and not values.any():
            fault, is_as_given = "all zeros", not given.any()
        elif preparation in ("centred_unit", "standard") and _is_constant(values):
            fault, is_as_given = "constant", _is_constant(given)
        else:
            continue
        if not is_as_given:
            return (
                f"row {row} is {fault} once it is rounded to {arithmetic}, so its {name} distances "
                "are undefined; pass a wider dtype, or drop such rows"
            )
        return (
            f"row {row} is {fault}{where}, so its {name} distances are undefined; drop such "
            "rows, or use another metric"
        )
    return None


def _is_constant(values: NDArray[Any]) -> bool:
    return bool(np.nanmin(values) == np.nanmax(values))


def _undefined_pair(suspects: _Suspects) -> str | None:
    definition, both = suspects.pairs.metric.definition, suspects.both
    u, v = suspects.rounded
    if skips_missing_values(suspects.pairs.metric):
        common = ~(np.isnan(u) | np.isnan(v))
        cure = "impute their missing values, or drop one of the two rows"
        if not common.any():
            return f"{both} have no column in which both have a value; {cure}"
        if definition.preparation == "standard" and any(_is_constant(x[common]) for x in (u, v)):
            return f"one of {both} is constant in the columns where both have a value; {cure}"
    elif definition.is_boolean or definition.value == "quotient":
        if not (u.any() or v.any()):
            return (
                f"{both} are both all zeros, where {definition.name} is 0 / 0; drop such rows, "
                "or use another metric"
            )
        if definition.is_boolean or (u == -v).all():
            return (
                f"the values of {both} cancel, so {definition.name} divides by 0; use another "
                "metric for data with negative values"
            )
    return None


def _out_of_range(suspects: _Suspects, distance: float) -> str:
    pairs = suspects.pairs
    if pairs.metric.matrix is not None and np.isnan(distance):
        return (
            f"the squared distance between {suspects.both} is negative, as VI is not positive "
            "semi-definite; pass the inverse of a covariance matrix, or leave VI out"
        )
    is_narrow = pairs.arithmetic.itemsize < 8
    cure = "scale the rows down" + (", or pass dtype=np.float64" if is_narrow else "")
    if 0 < pairs.metric.p < 1:
        cure += ", or raise p"
    limit = "float32" if is_narrow else "float64"
    return f"the distance between {suspects.both} overflows {limit}; {cure}"
