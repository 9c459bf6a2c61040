"""Brings a call's arrays to the distance kernels on a GPU. Importing this needs the extra."""

import functools
from typing import Any

from numpy.typing import NDArray

from mathops._base.device import gpu_library
from mathops._base.validation import LARGEST_EXACT_FLOAT
from mathops._cuda.arrays import allocate_result, require_gpu_type, to_host
from mathops._cuda.callers import borrow, outline
from mathops._cuda.callers import working_for as working_for
from mathops._cuda.driver import xp
from mathops._distance.checks import check_values
from mathops._distance.pairs import BackEnd, Pairs, Reader, check_out
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows
from mathops._distance.values import LARGEST_EXACT_FLOAT32, has_large_integers

from .store import apply_parameters, partial_moments, scale_columns, store

FROM_HOST = BackEnd(
    apply_parameters, partial_moments, scale_columns, functools.partial(store, is_resident=False)
)
RESIDENT = FROM_HOST._replace(store=functools.partial(store, is_resident=True))

_SMALLER_RESULTS = "pass arrays on the host with device='cuda', to compute it in parts"


def read_inputs(
    read: Reader, inputs: dict[str, Any], params: dict[str, Any]
) -> tuple[Pairs, tuple[int, ...]]:
    """Do as `read`, for inputs that are on a GPU or bound for one. They stay where they are."""
    inputs = {name: borrow(x, name) for name, x in inputs.items()}
    params = {name: _on_host(value, name) for name, value in params.items()}
    pairs, shape = read({name: outline(x) for name, x in inputs.items()}, params)
    _check_supported(pairs)
    if not any(map(gpu_library, inputs.values())):
        return pairs, shape
    sides = [Rows(_rows(x, like)) for x, like in zip(inputs.values(), pairs.matrices, strict=True)]
    true_byte = 0
    for name, rows in zip(inputs, sides, strict=True):  # reading saw only their outlines
        _check_equality(rows.data, name, pairs)
        true_byte = check_values(
            rows.data, name, pairs.metric, pairs.arithmetic, None, true_byte=true_byte
        )
    return pairs._replace(a=sides[0], b=sides[-1]), shape


def resident_result(out: Any, shape: tuple[int, ...], pairs: Pairs, inputs: dict[str, Any]) -> Any:
    """Return the array on the GPU that is to hold the distances."""
    if out is None:
        return allocate_result(shape, pairs.result_type, _SMALLER_RESULTS)
    if not gpu_library(out):
        raise TypeError(f"out must be on the GPU, as the input is; got {type(out).__name__}")
    target = borrow(out, "out")
    check_out(target, shape)
    for name, x in inputs.items():
        if gpu_library(x) and xp.may_share_memory(target, borrow(x, name)):
            raise ValueError("out must not overlap an input; pass a separate array")
    return target


def _check_equality(x: Any, name: str, pairs: Pairs) -> None:
    definition = pairs.metric.definition
    limit = LARGEST_EXACT_FLOAT32 if pairs.arithmetic.itemsize == 4 else LARGEST_EXACT_FLOAT
    if definition.reads_equality and has_large_integers(x, limit):
        raise ValueError(
            f"{name} has integers that are not exact in {pairs.arithmetic}, which "
            f"{definition.name} would compare; pass arrays on the host, with device='cuda'"
        )


def _on_host(parameter: Any, name: str) -> Any:
    return to_host(borrow(parameter, name)) if gpu_library(parameter) else parameter


def _rows(x: Any, like: NDArray[Any]) -> Any:
    """Give an input the shape that reading gave its outline. A last axis of 1 may repeat."""
    if not gpu_library(x):
        return like
    rows = x.reshape(len(like), x.shape[-1] if x.ndim else 1)
    return rows if rows.shape == like.shape else xp.broadcast_to(rows, like.shape)


def _check_supported(pairs: Pairs) -> None:
    if isinstance(pairs.metric, CallableMetric):
        kind = "LowLevelCallable" if pairs.metric.is_compiled else "Python function"
        raise TypeError(f"on a GPU, metric must be a name or a number, got a {kind}")
    if not pairs.metric.definition.has_gpu_path:
        raise TypeError(f"metric {pairs.metric.definition.name!r} has no GPU path; use the CPU")
    if pairs.metric.packed_bits is not None:
        raise TypeError("on a GPU, packed_bits is not supported; use np.unpackbits, or the CPU")
    if pairs.a.is_sparse or pairs.b.is_sparse:
        raise TypeError("on a GPU, distances need dense input; use toarray(), or the CPU")
    for dtype in pairs.arithmetic, pairs.a.dtype, pairs.b.dtype:
        require_gpu_type(dtype, "an input or the result")
