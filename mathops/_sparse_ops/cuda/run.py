"""Runs the sparse activations on a GPU. Importing this needs the extra "cuda".

SciPy's formats are read on the host, and only their values and lanes go to the GPU.
"""

from typing import Any

from numpy.typing import NDArray

from mathops._cuda.arrays import to_gpu
from mathops._cuda.callers import working_for
from mathops._sparse_ops.entries import AdjacentLanes, Lanes

from . import activation
from .entries import ResidentEntries


def rectify(values: NDArray[Any], slope: float, ceiling: float) -> NDArray[Any]:
    with working_for() as give_back:
        return give_back(activation.rectify(to_gpu(values, "x"), slope, ceiling))


def softmax(values: NDArray[Any], lanes: Lanes, is_log: bool) -> NDArray[Any]:
    with working_for() as give_back:
        on_gpu = to_gpu(values, "x")
        if isinstance(lanes, AdjacentLanes):
            return give_back(activation.softmax_rows(on_gpu, to_gpu(lanes.indptr), is_log))
        return give_back(activation.softmax_groups(on_gpu, to_gpu(lanes.numbers), is_log))


def rectify_resident(x: Any, slope: float, ceiling: float) -> Any:
    with working_for(x):
        entries = ResidentEntries(x)
        return entries.with_data(activation.rectify(entries.data, slope, ceiling))


def softmax_resident(x: Any, axis: int, is_log: bool) -> Any:
    with working_for(x):
        entries = ResidentEntries(x)
        if axis == entries.compressed_axis:
            return entries.with_data(activation.softmax_rows(entries.data, entries.indptr, is_log))
        return entries.with_data(activation.softmax_groups(entries.data, entries.indices, is_log))
