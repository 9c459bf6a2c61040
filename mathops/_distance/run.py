"""The steps between reading a call's arguments and a back end's kernels."""

import math
from typing import Any

import numpy as np

from mathops._base.device import gpu_library, runs_on_gpu
from mathops._base.memory import allocate_result
from mathops._base.progress import Report, progress_bar
from mathops._base.threads import check_workers
from mathops._base.validation import FLOAT64
from mathops._sparse_input.types import Compressed

from .cpu.moments import partial_extremes
from .cpu.store import CPU
from .estimate import apply_estimate, check_observations, is_finite_estimate, refuse_too_little_data
from .pairs import BackEnd, Pairs, Reader, check_out
from .parameters import CallableMetric
from .ranges import apply_ranges, extremes_of

_SMALLER_RESULTS = (
    "use kneighbors or radius_neighbors to keep only near pairs, pass a np.memmap as out, "
    "ask for dtype=np.float32, or use mathops.dask"
)


def compute_distances(
    read: Reader,
    inputs: dict[str, Any],
    params: dict[str, Any],
    out: Any,
    workers: int | None,
    device: str | None,
    progress: bool,
) -> Any:
    """Read the inputs, and return their distances in `out` or a new array beside them."""
    if not runs_on_gpu(device, out, *inputs.values()):
        return _into_host(*read(inputs, params), inputs, out, workers, progress, CPU)

    from .cuda import run as gpu

    with gpu.working_for(*inputs.values()) as give_back:
        pairs, shape = gpu.read_inputs(read, inputs, params)
        if not any(map(gpu_library, inputs.values())):
            return _into_host(pairs, shape, inputs, out, workers, progress, gpu.FROM_HOST)
        target = gpu.resident_result(out, shape, pairs, inputs)
        _fill(pairs, target, workers, progress, gpu.RESIDENT)
        return give_back(target) if out is None else out


def _into_host(
    pairs: Pairs,
    shape: tuple[int, ...],
    inputs: dict[str, Any],
    out: Any,
    workers: int | None,
    progress: bool,
    back_end: BackEnd,
) -> Any:
    if out is None:
        out = target = allocate_result(shape, pairs.result_type, _SMALLER_RESULTS)
    else:
        _check_host_out(out, shape, [*inputs.values(), *pairs.matrices])
        target = np.asarray(out).view(out.dtype.newbyteorder("="))
    _fill(pairs, target, workers, progress, back_end)
    if not out.dtype.isnative:
        target.byteswap(inplace=True)
    return out


def _check_host_out(out: Any, shape: tuple[int, ...], inputs: list[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    check_out(out, shape)
    if not out.flags.writeable:
        raise ValueError("out must be writeable, got a read-only array")
    for x in inputs:
        arrays = (x.data, x.indices) if isinstance(x, Compressed) else (x,)
        if any(isinstance(array, np.ndarray) and np.shares_memory(out, array) for array in arrays):
            raise ValueError("out must not overlap an input; pass a separate array")


def _fill(pairs: Pairs, out: Any, workers: int | None, progress: bool, back_end: BackEnd) -> None:
    if out.dtype != pairs.arithmetic:
        pairs = pairs._replace(arithmetic=np.promote_types(pairs.arithmetic, out.dtype))
    with progress_bar(progress, math.prod(out.shape)) as report:
        store_distances(pairs, out.reshape(pairs.shape), workers, report, back_end)


def store_distances(
    pairs: Pairs, out: Any, workers: int | None, report: Report, back_end: BackEnd = CPU
) -> None:
    """Fill `out`, which is contiguous and has the pairs' shape."""
    check_workers(workers)
    if out.size:
        for item, part in pairs.items(out) if pairs.metric.needs_estimate else [(pairs, out)]:
            back_end.store(complete(item, workers, back_end), part, workers, report)


def complete(pairs: Pairs, workers: int | None, back_end: BackEnd = CPU) -> Pairs:
    """Make pairs ready for a back end. If V or VI is missing, they must not be a batch."""
    if isinstance(pairs.metric, CallableMetric):
        return pairs
    pairs = back_end.apply_parameters(pairs)
    if pairs.metric.needs_estimate:
        pairs = with_estimate(pairs, workers, back_end)[0]
    if pairs.arithmetic.itemsize == 4 and not pairs.metric.fits_float32:
        pairs = pairs._replace(arithmetic=FLOAT64)
    return pairs


def complete_for_sums(pairs: Pairs, workers: int | None) -> Pairs:
    """Do as `complete`, but refuse to estimate V or VI from rows that are not finite."""
    completed, metric = complete(pairs, workers), pairs.metric
    is_estimated = metric.needs_estimate and not metric.definition.reads_tables
    if is_estimated and not is_finite_estimate(completed.metric):
        sets = [""] if len(pairs.observations) == 1 else [" of XA", " of XB"]
        for rows, of_set in zip(pairs.observations, sets, strict=True):
            check_observations(rows, metric, of_set=of_set)
    return completed


def with_estimate(pairs: Pairs, workers: int | None, back_end: BackEnd = CPU) -> tuple[Pairs, Any]:
    """Estimate V, VI or ranges. Also return the powers of two that scaled the columns, or None."""
    if pairs.metric.definition.reads_tables:
        extremes = extremes_of(partial_extremes(pairs.observations, workers))
        metric, rescale = apply_ranges(pairs.metric, extremes)
    else:
        refuse_too_little_data(pairs.observations, pairs.metric)
        is_full = pairs.metric.definition.needs_matrix
        parts = back_end.partial_moments(pairs.observations, is_full, workers)
        metric, rescale = apply_estimate(pairs.metric, parts)
        if pairs.is_search and not is_finite_estimate(metric):
            check_observations(pairs.b.data, metric)
    pairs = pairs._replace(metric=metric)
    if rescale is not None:
        pairs = pairs.map_rows(lambda rows: back_end.scale_columns(rows, rescale))
    return pairs, rescale
