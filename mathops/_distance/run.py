"""Runs a `Problem`: the steps between checking its arguments and a back end's kernels."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import check_workers
from mathops._base.validation import FLOAT64
from mathops._sparse_input.types import Compressed

from .cpu import store as cpu
from .estimate import apply_estimate, moments_of, refuse_empty_column
from .pairs import Problem, apply_parameters, scale_columns
from .parameters import CustomMeasure


def store_distances(problem: Problem, out: Any, workers: int | None, report: Report) -> None:
    """Fill `out`, which is contiguous and has the problem's shape."""
    if not out.size:
        check_workers(workers)
    elif isinstance(problem.measure, CustomMeasure):
        check_workers(workers)
        for item, part in problem.items(out):
            _call_for_each_pair(item, part.reshape(-1), report)
    elif problem.measure.needs_estimate:
        for item, part in problem.items(out):
            cpu.store(complete(item, workers), part, workers, report)
    else:
        cpu.store(complete(problem, workers), out, workers, report)


def complete(problem: Problem, workers: int | None) -> Problem:
    """Make a problem ready for a back end. If V or VI is missing, it must not be a batch."""
    problem = apply_parameters(problem)
    if problem.measure.needs_estimate:
        sides = [problem.a] if problem.b is problem.a else [problem.a, problem.b]
        refuse_empty_column(sides, problem.measure)
        measure, rescale = apply_estimate(
            problem.measure, moments_of(sides, problem.measure, workers)
        )
        problem = problem._replace(measure=measure)
        if rescale is not None:
            problem = problem.map_rows(lambda rows: scale_columns(rows, rescale))
    if problem.arithmetic.itemsize == 4 and not problem.measure.fits_float32:
        problem = problem._replace(arithmetic=FLOAT64)
    return problem


def _call_for_each_pair(problem: Problem, out: NDArray[Any], report: Report) -> None:
    function, params = problem.measure
    row_of_a, row_of_b = _row_reader(problem.a), _row_reader(problem.b)
    for position, (i, j) in enumerate(_pairs(problem)):
        out[position] = function(row_of_a(i), row_of_b(j), **params)
        if report is not None:
            report(1)


def _pairs(problem: Problem) -> Iterator[tuple[int, int]]:
    count_a, count_b = problem.count_a, problem.count_b
    if problem.layout == "condensed":
        return ((i, j) for i in range(count_a) for j in range(i + 1, count_b))
    if problem.layout == "paired":
        return ((k % count_a, k % count_b) for k in range(max(count_a, count_b)))
    return itertools.product(range(count_a), range(count_b))


def _row_reader(rows: Any) -> Callable[[int], NDArray[Any]]:
    """Hand out dense rows, through which a function cannot change the caller's data."""
    if isinstance(rows, Compressed):
        return lambda i: rows.dense_rows(i, i + 1)[0]
    return lambda i: np.array(rows[i])
