"""Dense rows on their way to a source, and the steps that a planner may put them through."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.pairs import Problem
from mathops._distance.parameters import Measure

from .dense_source import RowSource, TileSource
from .engine import Kernel, Source
from .prepare import Values, convert, prepare, survey
from .spec import direct_options
from .store_sink import store_all_pairs

LARGE_WORK = 2**25  # pairs times columns that repay sampling and a pass over the rows
FEWEST_LARGE_ROWS = 64
FEW_PAIRS = 1024
MOST_REDONE = 0.06  # a redone pair costs about as much as 8 in the tile
SAMPLE_ROWS = 32
PASS_NANOSECONDS_PER_BYTE = 0.1
CONVERSION_NANOSECONDS = 1


def is_large(problem: Problem) -> bool:
    """Tell whether one pair of sets is worth a plan that looks at its values."""
    return (
        min(problem.count_a, problem.count_b) >= FEWEST_LARGE_ROWS
        and problem.count_a * problem.count_b * (problem.a.shape[1] + 4) >= LARGE_WORK
        and uses_tiles(problem, problem.a.shape[1])  # only packing applies a centre
    )


def repays_packing(count_a: int, count_b: int, depth: int) -> bool:
    return depth > 0 and min(count_a, count_b) >= 4 and max(count_a, count_b) >= 12


def repays_survey(count_a: int, count_b: int) -> bool:
    """Tell whether a pass over the rows costs little beside all their pairs."""
    return count_a * count_b > FEW_PAIRS and min(count_a, count_b) >= 8


def problem_repays_survey(problem: Problem) -> bool:
    return problem.layout != "paired" and repays_survey(problem.count_a, problem.count_b)


def uses_tiles(problem: Problem, depth: int) -> bool:
    return problem.layout != "paired" and repays_packing(problem.count_a, problem.count_b, depth)


def is_ready(rows: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    is_contiguous = rows.strides[1] == dtype.itemsize or rows.shape[1] == 1
    return rows.dtype == dtype and is_contiguous and rows.flags.aligned


def as_rows(rows: NDArray[Any], dtype: np.dtype[Any], workers: int | None) -> NDArray[Any]:
    """Return a matrix of `dtype` with each row contiguous, copying only if need be."""
    if is_ready(rows, dtype):
        return rows
    if dtype.kind == "b":
        return np.array(rows, order="C")
    return convert(rows, dtype, thread_count(workers, rows.size * CONVERSION_NANOSECONDS))


class Plan:
    """The rows and the kernel's options, as a metric's planner rewrites them."""

    def __init__(self, problem: Problem, workers: int | None) -> None:
        self.problem, self.workers = problem, workers
        self.measure: Measure = problem.measure
        self.a, self.b = problem.a, problem.b
        self.dtype = problem.arithmetic
        self.options = direct_options(self.measure, self.dtype, self.a.shape[1])
        self.stats: tuple[Any, Any] = None, None
        self.originals: tuple[NDArray[Any], NDArray[Any]] | None = None
        self.original_stats: tuple[NDArray[Any], NDArray[Any]] | None = None

    def source(self) -> Source:
        kind = TileSource if uses_tiles(self.problem, self.a.shape[1]) else RowSource
        counts = self.problem.count_a, self.problem.count_b
        kernel = Kernel(self.dtype, **self.options)
        for_redoing = self.originals, self.original_stats
        return kind(kernel, self.a, self.b, *counts, *self.stats, *for_redoing)

    def both(self, function: Callable[[NDArray[Any]], Any]) -> tuple[Any, Any]:
        first = function(self.a)
        return first, first if self.b is self.a else function(self.b)

    def convert(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.a, self.b = self.both(lambda rows: as_rows(rows, dtype, self.workers))

    def pass_threads(self, passes: float = 1) -> int:
        size = self.a.nbytes + self.b.nbytes
        return thread_count(self.workers, size * passes * PASS_NANOSECONDS_PER_BYTE)

    def survey(self) -> Values:
        return survey([self.a] if self.b is self.a else [self.a, self.b], self.pass_threads())

    def prepare(self, preparation: str, **options: Any) -> None:
        """Replace the rows by prepared ones, and keep their statistics."""
        kernel = Kernel(self.dtype, **{**self.options, **options})
        threads = self.pass_threads(passes=30 if preparation in ("sphere", "wrap") else 3)
        self.replace_rows(lambda rows: prepare(kernel, preparation, rows, threads))

    def replace_rows(self, function: Callable[[NDArray[Any]], tuple[Any, Any]]) -> None:
        first, second = self.both(function)
        (self.a, self.b), self.stats = (first[0], second[0]), (first[1], second[1])

    def sample(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Pick rows of each side by the golden ratio, which no periodic order can fool."""
        size = min(SAMPLE_ROWS, -(-min(len(self.a), len(self.b)) // 8))
        spread = np.arange(1, 2 * size + 1) * (math.sqrt(5) - 1) / 2 % 1
        rows_a, rows_b = spread[:size] * len(self.a), spread[size:] * len(self.b)
        return rows_a.astype(np.intp), rows_b.astype(np.intp)

    def sample_rows(self) -> NDArray[Any]:
        rows_a, rows_b = self.sample()
        return np.concatenate([self.a[rows_a], self.b[rows_b]])

    def centre(self) -> NDArray[Any]:
        """Find a point among the rows, made of their own values: whole numbers then stay whole."""
        rows = self.sample_rows()
        with np.errstate(all="ignore"):
            nearest = np.abs(rows - rows.mean(axis=0)).argmin(axis=0)
        centre = rows[nearest, np.arange(rows.shape[1])]
        return np.where(np.isfinite(centre), centre, 0)

    def seldom_below(self, limit: Callable[[NDArray[Any]], Any], **options: Any) -> bool:
        """Tell whether few sampled distances are below `limit` of their two statistics' sum."""
        rows_a, rows_b = self.sample()
        size = len(rows_a)
        kernel = Kernel(self.dtype, **{**self.options, **options})
        stats = self.stats[0][rows_a], self.stats[1][rows_b]
        distances = np.empty((size, size), self.dtype)
        source = RowSource(kernel, self.a[rows_a], self.b[rows_b], size, size, *stats)
        store_all_pairs(source, distances, "matrix", (), 1)
        with np.errstate(all="ignore"):
            is_safe = distances >= limit(np.add.outer(*stats))
        return bool(is_safe.mean() >= 1 - MOST_REDONE)

    def guard(self, table: dict[int, float]) -> float:
        return table[min(self.dtype.itemsize, 8)]
