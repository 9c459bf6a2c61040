"""Memory and streams: takes the caller's arrays as CuPy's, and gives results back in kind."""

import contextlib
import functools
import importlib
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.device import gpu_index, gpu_library, is_cupy_sparse
from mathops._base.validation import FLOAT32, FLOAT64

from . import compiler
from .collectives import blocks_for, thread_range
from .compiler import SIMULATED

# The types that both torch and CuPy have.
_TORCH_TYPES = frozenset(
    ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
) | {"float16", "float32", "float64", "complex64", "complex128"}

try:
    xp: Any = np if SIMULATED else importlib.import_module("cupy")
except ImportError as error:
    raise compiler.missing_extra("CuPy") from error


@functools.cache
def _require_gpu() -> None:
    try:
        xp.cuda.runtime.getDeviceCount()  # raises if there is none
    except RuntimeError as error:
        raise RuntimeError(f"no usable CUDA GPU was found ({error})") from None


def describe_gpu() -> str:
    if SIMULATED:
        return "Numba's simulator, on the CPU"
    _require_gpu()
    device = xp.cuda.runtime.getDeviceProperties(xp.cuda.Device().id)
    return f"{device['name'].decode()}, compute capability {device['major']}.{device['minor']}"


@contextlib.contextmanager
def working_for(*given: Any) -> Iterator[Callable[[Any], Any]]:
    """Use the GPU and the current stream of the caller's arrays, which `on_gpu` has checked.

    Yields a function that turns a result into the caller's kind of array.
    """
    first = next((x for x in given if gpu_library(x)), None)
    library = gpu_library(first)
    with contextlib.ExitStack() as stack:
        if not SIMULATED:
            _require_gpu()
            index = xp.cuda.Device().id if first is None else gpu_index(first)
            stack.enter_context(xp.cuda.Device(index))
            stack.enter_context(compiler.gpu_context(index))
            if library == "torch":
                handle = sys.modules["torch"].cuda.current_stream(index).cuda_stream
                stack.enter_context(_TorchStream.for_cupy(index, handle))
                allocate = functools.partial(_allocate_with_torch, index)
                stack.enter_context(xp.cuda.using_allocator(allocate))
        yield _to_torch if library == "torch" else _unchanged if library else to_host


class _TorchStream:
    """One of torch's streams, in the protocol that CuPy reads."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    @staticmethod
    @functools.cache  # for good: a CuPy stream that is collected may destroy its handle
    def for_cupy(index: int, handle: int) -> Any:
        return xp.cuda.Stream.from_external(_TorchStream(handle)) if handle else xp.cuda.Stream.null


def _allocate_with_torch(index: int, size: int) -> Any:
    """Take memory from torch's pool, so that a second pool does not compete with it."""
    torch = sys.modules["torch"]
    try:
        block = torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", index))
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from None
    return xp.cuda.MemoryPointer(xp.cuda.UnownedMemory(block.data_ptr(), size, block, index), 0)


def _unchanged(array: Any) -> Any:
    return array


def _to_torch(array: Any) -> Any:
    torch = sys.modules["torch"]
    if array.size:
        return torch.from_dlpack(array)
    # An empty array has no address from which to tell its device.
    device = torch.device("cuda", array.device.id)
    return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=device)


def borrow(x: Any, name: str) -> Any:
    """View a dense array on a GPU as CuPy's. Leave anything on the host as it is."""
    library = gpu_library(x)
    if is_cupy_sparse(x) or (library == "torch" and x.layout != sys.modules["torch"].strided):
        raise TypeError(f"{name} must be dense on a GPU, got a sparse {type(x).__name__}")
    if library == "torch":
        if str(x.dtype).removeprefix("torch.") not in _TORCH_TYPES:
            raise TypeError(f"{name} has type {x.dtype}, which the GPU path lacks; use float32")
        return xp.asarray(x.detach().resolve_conj().resolve_neg())
    return x


def outline(x: Any) -> Any:
    """Stand in for a borrowed array, with no data, in checks of its shape and type."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if gpu_library(x) else x


def require_gpu_type(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise TypeError(f"{name} has type {dtype}, which the GPU path lacks; compute on the CPU")


def to_gpu(x: Any, name: str = "an input") -> Any:
    """Return a C-contiguous array on the GPU. It may be the caller's own, so must not change."""
    require_gpu_type(x.dtype, name)
    if not x.dtype.isnative:
        x = x.astype(x.dtype.newbyteorder("="))
    return xp.asarray(x, order="C")


def to_host(x: Any) -> NDArray[Any]:
    """Copy an array from the GPU, after waiting for the stream."""
    return np.asarray(x) if SIMULATED else x.get()


def copy_to_host(x: Any, out: NDArray[Any]) -> None:
    """Fill a contiguous array of the same shape and type."""
    if SIMULATED:
        out[...] = x
    else:
        x.get(out=out)


def wait() -> None:
    if not SIMULATED:
        xp.cuda.get_current_stream().synchronize()


def allocate_result(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str) -> Any:
    size = math.prod(shape) * dtype.itemsize
    if size <= sys.maxsize:
        with contextlib.suppress(MemoryError):
            return xp.empty(shape, dtype)
    raise MemoryError(
        f"the result, of shape {shape} and type {dtype}, needs {size / 1e9:,.1f} GB, "
        f"which cannot be allocated on the GPU; {advice}"
    )


def kernel(factory: Callable[..., Any]) -> Callable[..., Callable[..., None]]:
    """Decorate a function that builds a kernel from hashable options.

    ``factory(*options)(blocks, *arguments)`` then launches it on the current stream.
    """

    @functools.cache
    @functools.wraps(factory)
    def build(*options: Any) -> Callable[..., None]:
        built = compiler.Kernel(factory, options)

        def launch(blocks: int, *arguments: Any) -> None:
            if blocks:
                stream = 0 if SIMULATED else xp.cuda.get_current_stream().ptr
                built.launch(blocks, stream, arguments)

        return launch

    return build


@kernel
def _copy() -> Any:
    def run(values, count, out):
        for i in thread_range(count):
            out[i] = values[i]

    return run


def convert(x: Any, dtype: np.dtype[Any]) -> Any:
    """Return a C-contiguous array of `dtype`, copying only if need be."""
    if {x.dtype, dtype} != {FLOAT32, FLOAT64}:
        return x.astype(dtype, order="C", copy=False)
    converted = xp.empty(x.shape, dtype)  # CuPy would lose the subnormals
    _copy()(blocks_for(x.size), to_gpu(x), x.size, converted)
    return converted
