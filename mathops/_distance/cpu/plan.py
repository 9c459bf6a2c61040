"""Two sides and a kernel's specification, and the steps that a planner may put them through."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._distance.rows import Rows

from . import dense_rows, tuning
from .dense_source import NARROW_DEPTH, SLAB_DEPTH, RowSource, TileSource
from .engine import Kernel, Source
from .prepare import LazyRows, Values
from .spec import DIRECT, NEGATED, Form, direct_spec
from .store_sink import store_all_pairs


def repays_packing(count_a: int, count_b: int, depth: int) -> bool:
    shorter, longer = tuning.FEWEST_PACKED_ROWS
    return depth > 0 and min(count_a, count_b) >= shorter and max(count_a, count_b) >= longer


def repays_survey(count_a: int, count_b: int) -> bool:
    return (
        count_a * count_b > tuning.FEWEST_SURVEYED_PAIRS
        and min(count_a, count_b) >= tuning.FEWEST_SURVEYED_ROWS
    )


def uses_tiles(pairs: Pairs) -> bool:
    return pairs.layout != "paired" and repays_packing(pairs.count_a, pairs.count_b, pairs.a.width)


def is_large(pairs: Pairs) -> bool:
    """Tell whether one pair of sets is worth a plan that looks at its values."""
    return (
        min(pairs.count_a, pairs.count_b) >= tuning.FEWEST_LARGE_ROWS
        and pairs.count_a * pairs.count_b * (pairs.a.width + 4) >= tuning.LARGE_WORK
        and uses_tiles(pairs)  # only packing applies a centre
    )


class Plan:
    """Dense rows and their kernel's specification, as a metric's planner rewrites them."""

    def __init__(self, pairs: Pairs, workers: int | None) -> None:
        self.pairs, self.workers = pairs, workers
        self.metric: BoundMetric = pairs.metric
        self.a, self.b = pairs.a, pairs.b
        self.spec = direct_spec(self.metric, pairs.arithmetic, self.a.width)
        self.originals: tuple[Rows, Rows] | None = None  # to redo pairs from, if not a and b
        self.is_large = is_large(pairs)
        self.may_survey = pairs.layout != "paired" and repays_survey(pairs.count_a, pairs.count_b)
        # Whether the distances have the bits of paired rows, if the planner knows better than
        # `source` does: sums that are exact have them in any order and form.
        self.is_reproducible: bool | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.spec.dtype

    def source(self) -> Source:
        a, b = self.a, self.b
        is_tiled = a.width > 0 and uses_tiles(self.pairs)
        first, second = self.originals or (a, b)
        data_a, data_b = self._matrices(a, b, is_tiled)
        is_shared = first.data is a.data and second.data is b.data
        source = (TileSource if is_tiled else RowSource)(
            Kernel(self.spec),
            *(data_a, data_b, self.pairs.count_a, self.pairs.count_b, a.stats, b.stats),
            None if is_shared else self._matrices(first, second, is_tiled),
            None if first.stats is None or first is a else (first.stats, second.stats),
        )
        is_plain = self.spec.form is DIRECT or self.spec.form is NEGATED
        has_paired_order = is_plain and (a.width <= NARROW_DEPTH or not is_tiled)
        known = self.pairs.layout == "paired" or self.is_reproducible
        source.is_reproducible = has_paired_order if known is None else known
        return source

    def _matrices(self, a: Rows, b: Rows, is_tiled: bool) -> tuple[Any, Any]:
        first = self._matrix(a.data, self.pairs.count_b, is_tiled)
        return first, first if b is a else self._matrix(b.data, self.pairs.count_a, is_tiled)

    def _matrix(self, rows: Any, partners: int, is_tiled: bool) -> Any:
        """Make lazy rows whole, for this source alone, if they are few or would be made often."""
        if type(rows) is not LazyRows:
            return rows
        is_whole = rows.size < tuning.LARGE_COPY or len(rows) * rows.dtype.itemsize <= partners
        if is_tiled and partners > tuning.MOST_LAZY_PARTNERS:
            is_whole |= bool(rows.steps) or rows.size <= tuning.LARGEST_EXPANSION
        elif is_tiled and rows.steps:  # which take whole rows, unlike the tile
            is_whole |= rows.shape[1] > SLAB_DEPTH
        return dense_rows.as_rows(rows, rows.dtype, self.workers) if is_whole else rows

    def update(self, **fields: Any) -> None:
        self.spec = self.spec._replace(**fields)

    def both(self, function: Callable[[Rows], Any]) -> tuple[Any, Any]:
        first = function(self.a)
        return first, first if self.b is self.a else function(self.b)

    def change(self, function: Callable[[Rows], Rows]) -> None:
        self.a, self.b = self.both(function)

    def convert(self, dtype: np.dtype[Any] | None = None) -> None:
        if dtype is not None:
            self.update(dtype=dtype)
        self.change(
            lambda rows: dense_rows.converted(
                rows, self.dtype, self.workers, self._reads_once(rows)
            )
        )

    def _reads_once(self, rows: Rows) -> bool:
        """Tell whether a large input would be copied only to be read once or twice."""
        return (
            rows.data.size >= tuning.LARGE_COPY
            and rows.width <= tuning.WIDEST_CONVERTED_BLOCK
            and self.metric.definition.is_p_norm
            and self.metric.half_box is None
            and not uses_tiles(self.pairs)
        )

    def prepare(self, preparation: str, centre: NDArray[Any] | None = None) -> None:
        spec = self.spec
        if centre is not None:
            spec = spec._replace(form=spec.form._replace(centre=centre))
        self.change(lambda rows: dense_rows.prepared(rows, spec, preparation, self.workers))

    def survey(self) -> Values:
        a, b = self.both(lambda rows: dense_rows.surveyed(rows, self.workers))
        return a if b is a else a.merged_with(b)

    def sample(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Pick rows of each side, which differ even if the sides are the same."""
        size = min(tuning.SAMPLE_ROWS, -(-min(len(self.a), len(self.b)) // 8))
        return spread_over(len(self.a), size), spread_over(len(self.b), size, shift=1)

    def sample_rows(self) -> NDArray[Any]:
        rows_a, rows_b = self.sample()
        return np.concatenate([self.a.data[rows_a], self.b.data[rows_b]])

    def centre(self) -> NDArray[Any]:
        """Find a point among the rows, made of their own values: integers then stay integers."""
        rows = self.sample_rows()
        with np.errstate(all="ignore"):
            reaches = np.abs(rows - rows.mean(axis=0)).max(axis=1)
            rows = rows[reaches.argsort()[: len(rows) - len(rows) // 8]]  # without outliers
            nearest = np.abs(rows - rows.mean(axis=0)).argmin(axis=0)
        centre = rows[nearest, np.arange(rows.shape[1])]
        return np.where(np.isfinite(centre), centre, 0)

    def seldom_below(
        self, limit: Callable[[NDArray[Any]], Any], form: Form = DIRECT, **fields: Any
    ) -> bool:
        """Tell whether few sampled distances are below `limit` of their two statistics' sum."""
        rows_a, rows_b = self.sample()
        size = len(rows_a)
        kernel = Kernel(self.spec._replace(form=form, **fields))
        stats = self.a.stats[rows_a], self.b.stats[rows_b]
        distances = np.empty((size, size), self.dtype)
        source = RowSource(kernel, self.a.data[rows_a], self.b.data[rows_b], size, size, *stats)
        store_all_pairs(source, distances, "matrix", (), 1)
        with np.errstate(all="ignore"):
            is_safe = distances >= limit(np.add.outer(*stats))
        return bool(is_safe.mean() >= 1 - tuning.MOST_REDONE)

    def guard(self, table: dict[int, float]) -> float:
        return table[min(self.dtype.itemsize, 8)]
