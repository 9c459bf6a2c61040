"""What the tasks of the distance and neighbour functions do."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import is_sparse
from mathops._distance.estimate import Moments, apply_estimate, merge_moments, moments_of
from mathops._distance.pairs import Problem, apply_parameters, read_problem, scale_columns
from mathops._distance.parameters import CustomMeasure, MetricLike
from mathops._distance.run import store_distances
from mathops._neighbors.run import find_nearest, find_within, neighbor_graph
from mathops._sparse_input.read import from_canonical

Nearest = tuple[NDArray[Any], NDArray[np.intp]]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The arguments of one call, which each task applies to its own blocks."""

    metric: MetricLike
    params: dict[str, Any]
    dtype: np.dtype[Any]
    workers: int | None
    estimate: tuple[Any, NDArray[Any] | None] | None = None  # from all rows

    def problem(self, a: Any, b: Any) -> Problem:
        inputs = {"XA": a} if b is a else {"XA": a, "XB": b}
        problem = read_problem("matrix", inputs, self.metric, self.params, self.dtype, self.workers)
        if self.estimate is None:
            return problem
        measure, rescale = self.estimate
        if rescale is not None:
            problem = problem.map_rows(lambda rows: scale_columns(rows, rescale))
        return problem._replace(measure=measure)


def moments(recipe: Recipe, rows: Any) -> Moments:
    problem = apply_parameters(recipe.problem(rows, rows))
    return moments_of([problem.a], problem.measure, recipe.workers)


def merge_all_moments(first: Moments, *others: Moments) -> Moments:
    for other in others:
        first = merge_moments(first, other)
    return first


def estimate(recipe: Recipe, overall: Moments) -> Recipe:
    no_rows = np.empty((0, len(overall.exponent)))
    measure = recipe.problem(no_rows, no_rows).measure
    return dataclasses.replace(recipe, estimate=apply_estimate(measure, overall))


def distances(recipe: Recipe, a: Any, b: Any) -> NDArray[Any]:
    problem = recipe.problem(a, b)
    out = np.empty(problem.shape, problem.result_type)
    store_distances(problem, out, recipe.workers, None)
    return out


def later_distances(recipe: Recipe, a: Any, b: Any, first: int) -> NDArray[Any]:
    """Compare with the rows of `b` from `first`. Row i needs only those from ``first + i``."""
    skipped = max(first, 0)
    b = b[skipped:]
    if not isinstance(recipe.problem(a, b).measure, CustomMeasure):
        return distances(recipe, a, b)
    out = np.zeros((a.shape[0], b.shape[0]), recipe.dtype)
    for i in range(len(out)):  # a function need not be defined for the other pairs
        start = max(first + i - skipped, 0)
        out[i, start:] = distances(recipe, a[i : i + 1], b[start:])[0]
    return out


def band(start: int, stop: int, *blocks: Any) -> Any:
    """Cut rows [start, stop) out of consecutive blocks."""
    parts = []
    for block in blocks:
        parts.append(block[max(start, 0) : stop])
        start, stop = start - block.shape[0], stop - block.shape[0]
    if is_sparse(parts[0]):
        import scipy.sparse

        return scipy.sparse.vstack(parts, format="csr")
    return np.concatenate(parts)


def condense(skip: int, length: int, *pieces: NDArray[Any]) -> NDArray[Any]:
    """Join a band's distances to the rows after its first, and cut out one condensed chunk."""
    rectangle = np.hstack(pieces)
    triangle = np.concatenate([row[i:] for i, row in enumerate(rectangle)])
    return triangle[skip : skip + length]


def nearest(recipe: Recipe, a: Any, b: Any, k: int, first_of_b: int, skips_own: bool) -> Nearest:
    problem = recipe.problem(a, b)
    k = min(k, max(problem.count_b - skips_own, 0))
    found, indices = find_nearest(problem, k, 0 if skips_own else None, recipe.workers, None)
    return found, indices + first_of_b


def merge_nearest(k: int, *parts: Nearest) -> Nearest:
    """The parts come in the order of their indices, which a stable sort keeps among ties."""
    found, indices = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    order = np.argsort(found, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(found, order, axis=1), np.take_along_axis(indices, order, axis=1)


def within(recipe: Recipe, a: Any, b: Any, radius: np.floating[Any], skips_own: bool) -> Any:
    problem = recipe.problem(a, a if skips_own else b)
    own_offset = 0 if skips_own else None
    return neighbor_graph(find_within(problem, radius, own_offset, recipe.workers, None))


def merge_within(*parts: Any) -> Any:
    import scipy.sparse

    return neighbor_graph(from_canonical(scipy.sparse.hstack(parts, format="csr")))
