"""The back end's entry for distances: chooses a source, and stores what it gives."""

from typing import Any

from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._distance.pairs import Problem
from mathops._sparse_input.types import Compressed

from .dense_plan import dense_source
from .dense_rows import is_large
from .engine import Source
from .sparse_plan import choose_storage, sparse_source
from .store_sink import store_all_pairs, store_paired

# Vectors run along the rows of B. With fewer than this, A takes B's place.
FEWEST_COLUMNS = 32


def make_source(problem: Problem, workers: int | None) -> Source:
    if isinstance(problem.a, Compressed) or isinstance(problem.b, Compressed):
        problem = choose_storage(problem)
        if isinstance(problem.a, Compressed):
            return sparse_source(problem, workers)
    return dense_source(problem, workers)


def store(problem: Problem, out: NDArray[Any], workers: int | None, report: Report) -> None:
    if problem.axes:
        is_sparse = isinstance(problem.a, Compressed) or isinstance(problem.b, Compressed)
        if is_sparse or is_large(problem):  # each set gets a plan of its own
            for item, part in problem.items(out):
                store(item, part, workers, report)
            return

    layout = problem.layout
    if layout == "matrix" and problem.count_b < min(FEWEST_COLUMNS, problem.count_a):
        layout, problem = "transposed", _swap_sides(problem)
    elif layout == "paired" and problem.axes:
        problem = _join_batches(problem)
    source = make_source(problem, workers)
    threads = thread_count(workers, out.size * source.pair_cost)
    if layout == "paired":
        store_paired(source, out, problem.axes, threads, report)
    else:
        store_all_pairs(source, out, layout, problem.axes, threads, report)


def _swap_sides(problem: Problem) -> Problem:
    return problem._replace(
        a=problem.b,
        b=problem.a,
        count_a=problem.count_b,
        count_b=problem.count_a,
        axes=tuple((length, step_b, step_a) for length, step_a, step_b in problem.axes),
    )


def _join_batches(problem: Problem) -> Problem:
    """Treat paired rows as one long run, if neither side repeats or one is a single row."""
    counts = len(problem.a), len(problem.b)
    size = problem.item_shape[0]
    for length, _, _ in problem.axes:
        size *= length
    if set(counts) <= {1, size}:
        return problem._replace(count_a=counts[0], count_b=counts[1], axes=())
    return problem
