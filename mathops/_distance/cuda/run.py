"""Runs a `Problem` on a GPU. Importing this needs the extra "cuda"."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.device import gpu_library
from mathops._base.progress import Report, progress_bar
from mathops._base.threads import check_workers
from mathops._base.validation import FLOAT64
from mathops._cuda import arrays
from mathops._distance.estimate import Moments, apply_estimate, exponent_of, merge_moments
from mathops._distance.pairs import Problem
from mathops._distance.parameters import CustomMeasure
from mathops._sparse_input.types import Compressed

from . import store as gpu

# Checks some inputs and a metric's parameters, and returns the problem and the result's shape.
Reader = Callable[[dict[str, Any], dict[str, Any]], tuple[Problem, tuple[int, ...]]]

_SMALLER_RESULTS = "pass arrays on the host with device='cuda', and it is computed in blocks"


def store_from_host(
    problem: Problem, out: NDArray[Any], workers: int | None, report: Report
) -> None:
    """Do as `_solve.store_distances`, by way of the GPU."""
    _check_supported(problem, workers)
    with arrays.working_for():
        _store(problem, out, False, report)


def resident_distances(
    read: Reader,
    inputs: dict[str, Any],
    params: dict[str, Any],
    out: Any,
    workers: int | None,
    progress: bool,
) -> Any:
    """Return the distances of inputs that are on a GPU, as the same kind of array."""
    with arrays.working_for(*inputs.values()) as give_back:
        inputs = {name: arrays.borrow(x, name) for name, x in inputs.items()}
        params = {name: _on_host(value, name) for name, value in params.items()}
        problem, shape = read({name: arrays.outline(x) for name, x in inputs.items()}, params)
        _check_supported(problem, workers)
        if out is None:
            target = arrays.allocate_result(shape, problem.result_type, _SMALLER_RESULTS)
        else:
            target = _borrow_out(out, shape, list(inputs.values()))
            arithmetic = np.promote_types(problem.arithmetic, target.dtype)
            problem = problem._replace(arithmetic=arithmetic)
        rows = [
            _rows(x, like) for x, like in zip(inputs.values(), (problem.a, problem.b), strict=False)
        ]
        problem = problem._replace(a=rows[0], b=rows[-1])
        with progress_bar(progress, math.prod(shape)) as report:
            _store(problem, target.reshape(problem.shape), True, report)
        return give_back(target) if out is None else out


def _on_host(parameter: Any, name: str) -> Any:
    return arrays.to_host(arrays.borrow(parameter, name)) if gpu_library(parameter) else parameter


def _rows(x: Any, like: NDArray[Any]) -> Any:
    """Give an input the shape that reading gave its outline. A last axis of 1 may repeat."""
    if not gpu_library(x):
        return like
    rows = x.reshape(len(like), x.shape[-1] if x.ndim else 1)
    return rows if rows.shape == like.shape else arrays.xp.broadcast_to(rows, like.shape)


def _borrow_out(out: Any, shape: tuple[int, ...], inputs: list[Any]) -> Any:
    if not gpu_library(out):
        raise TypeError(f"out must be on the GPU, as the input is; got {type(out).__name__}")
    target = arrays.borrow(out, "out")
    if target.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {target.shape}")
    if target.dtype.kind != "f":
        raise ValueError(f"out must have a floating type, got {target.dtype}")
    if not target.flags.c_contiguous:
        raise ValueError(f"out must be C-contiguous, got strides {target.strides}")
    if any(gpu_library(x) and arrays.xp.may_share_memory(target, x) for x in inputs):
        raise ValueError("out must not overlap an input")
    return target


def _check_supported(problem: Problem, workers: int | None) -> None:
    check_workers(workers)
    if isinstance(problem.measure, CustomMeasure):
        raise TypeError("on a GPU, metric must be a name or a number, got a Python function")
    if isinstance(problem.a, Compressed) or isinstance(problem.b, Compressed):
        raise TypeError("on a GPU, distances need dense input; use toarray(), or the CPU")
    for dtype in problem.arithmetic, problem.a.dtype, problem.b.dtype:
        arrays.require_gpu_type(dtype, "an input or the result")


def _store(problem: Problem, out: Any, is_resident: bool, report: Report) -> None:
    if not out.size:
        return
    problem = gpu.apply_parameters(problem)
    items = problem.items(out) if problem.measure.needs_estimate else [(problem, out)]
    for item, part in items:
        gpu.store(_complete(item), part, is_resident, report)


def _complete(problem: Problem) -> Problem:
    """Do as `_solve.complete`, with rows on the GPU."""
    if problem.measure.needs_estimate:
        sides = [problem.a] if problem.b is problem.a else [problem.a, problem.b]
        parts = gpu.partial_moments(sides, problem.measure.metric.core == "quadratic", exponent_of)
        moments = functools.reduce(merge_moments, itertools.starmap(Moments, parts))
        measure, rescale = apply_estimate(problem.measure, moments)
        problem = problem._replace(measure=measure)
        if rescale is not None:
            problem = problem.map_rows(lambda rows: gpu.scale_columns(rows, rescale))
    if problem.arithmetic.itemsize == 4 and not problem.measure.fits_float32:
        problem = problem._replace(arithmetic=FLOAT64)
    return problem
