"""Makes CuPy work on torch's tensors, streams and memory. Imported only when a tensor arrives."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import cupy
import torch

# The types that both libraries have.
SHARED_TYPES = frozenset(
    ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
) | {"float16", "float32", "float64", "complex64", "complex128"}


@contextlib.contextmanager
def as_torch_would(device: torch.device) -> Iterator[None]:
    """Use torch's current stream, and its pool of memory, with which a second would compete."""
    stream = _stream_for_cupy(device.index, torch.cuda.current_stream(device).cuda_stream)
    with stream, cupy.cuda.using_allocator(functools.partial(allocate, device)):
        yield


class _Stream:
    """One of torch's streams, in the protocol that CuPy reads."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@functools.cache  # for good: a CuPy stream that is collected may destroy its handle
def _stream_for_cupy(index: int, handle: int) -> Any:
    return cupy.cuda.Stream.from_external(_Stream(handle)) if handle else cupy.cuda.Stream.null


class _TensorMemory(cupy.cuda.UnownedMemory):
    def __init__(self, block: torch.Tensor) -> None:
        super().__init__(block.data_ptr(), block.numel(), block, block.device.index or 0)
        self.block = block


def allocate(device: torch.device, size: int) -> Any:
    try:
        block = torch.empty(size, dtype=torch.uint8, device=device)
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from None
    return cupy.cuda.MemoryPointer(_TensorMemory(block), 0)


def to_tensor(array: Any) -> torch.Tensor:
    """Return a tensor that owns the memory which `allocate` gave an array.

    One made through DLPack would ignore `record_stream`, and could not be resized.
    """
    block, size = array.data.mem.block, array.itemsize
    offset = (array.data.ptr - block.data_ptr()) // size
    strides = [stride // size for stride in array.strides]
    tensor = block.new_empty(0, dtype=getattr(torch, array.dtype.name))
    return tensor.set_(block.untyped_storage(), offset, array.shape, strides)


def from_tensor(x: torch.Tensor, name: str) -> Any:
    if x.layout != torch.strided:
        raise TypeError(f"{name} must be dense on a GPU, got a sparse {type(x).__name__}")
    if str(x.dtype).removeprefix("torch.") not in SHARED_TYPES:
        raise TypeError(f"{name} has type {x.dtype}, which is not supported on a GPU; use float32")
    return cupy.asarray(x.detach().resolve_conj().resolve_neg())
