"""Compiles and launches kernels. This is the only module that imports Numba."""

import contextlib
import functools
import importlib
import math
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


def missing_extra(package: str) -> ImportError:
    return ImportError(
        f"the GPU path needs {package}, which cannot be imported: install mathops with the "
        "extra 'cuda', as in pip install \".[cuda]\""
    )


def _load_numba() -> Any:
    """Import Numba-CUDA, which refers to things that NumPy 2.5 deprecates or has removed."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        try:
            from numba import cuda
        except ImportError as error:
            raise missing_extra("numba-cuda") from error
        if getattr(cuda, "implementation", None) != "NVIDIA":  # plain Numba has an older one
            raise missing_extra("numba-cuda")
        if not (cuda.config.ENABLE_CUDASIM or hasattr(np, "row_stack")):
            vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
            try:
                importlib.import_module("numba.cuda.np.arrayobj")  # else the first compile would
            finally:
                del vars(np)["row_stack"]
    return cuda


cuda = _load_numba()
SIMULATED = bool(cuda.config.ENABLE_CUDASIM)

# The simulator starts a Python thread for each CUDA thread, so it gets a small grid.
THREADS = 4 if SIMULATED else 256  # in a block; a power of 4
MOST_BLOCKS = 2 if SIMULATED else 2**14
FEWEST_BLOCKS = 1 if SIMULATED else 128  # Numba warns below this; idle blocks end at once
REGISTERS = 2**16  # in a multiprocessor

# What kernels call. The simulator runs them as Python, where `math` would raise on
# log(0) and return float64.
_functions: Any = np if SIMULATED else math
exp, fmod, frexp = _functions.exp, _functions.fmod, _functions.frexp
ldexp, log1p, log2 = _functions.ldexp, _functions.log1p, _functions.log2
atan2, power, sqrt = _functions.atan2, _functions.pow, _functions.sqrt


def unfused_multiply(real: type) -> Any:
    """Return a product that is rounded on its own, even if an addition follows."""
    if SIMULATED:
        return np.multiply
    return cuda.libdevice.fmul_rn if real is np.float32 else cuda.libdevice.dmul_rn


def gpu_context(index: int) -> contextlib.AbstractContextManager[Any]:
    """Make Numba use the same GPU as CuPy."""
    return cuda.gpus[index]


def device_function(function: Callable[..., Any]) -> Any:
    """Mark a function that kernels call. Inlined, it compiles without a GPU."""
    return cuda.jit(device=True, inline="always")(function)


def with_registers(function: Callable[..., None], count: int) -> Callable[..., None]:
    """Let each thread of a kernel use up to `count` registers, rather than spill a few."""
    vars(function)["launch_bounds"] = THREADS, REGISTERS // (THREADS * count)
    return function


class Kernel:
    """A function to launch, compiled when first it meets each set of argument types.

    An argument is a C-contiguous array, an int, a NumPy scalar or a named tuple of these.
    Arrays go as pointers: Numba would otherwise wait for their streams at every launch.
    """

    def __init__(self, factory: Callable[..., Any], options: tuple[Any, ...]) -> None:
        self.factory, self.options = factory, options
        self.function = factory(*options)
        self.bounds = getattr(self.function, "launch_bounds", THREADS)
        self._compiled: dict[Any, Any] = {}

    def launch(self, blocks: int, stream: int, arguments: tuple[Any, ...]) -> None:
        blocks = min(max(blocks, FEWEST_BLOCKS), MOST_BLOCKS)
        if SIMULATED:
            _simulate(self.function, blocks, [_lower(value, _as_flat) for value in arguments])
            return
        kinds = tuple(map(describe, arguments))
        if kinds not in self._compiled:
            # Without link-time optimisation, what runs is the PTX that the tests inspect.
            compile_kernel = cuda.jit(_signature(kinds), launch_bounds=self.bounds, lto=False)
            self._compiled[kinds] = compile_kernel(self.function)
        configured = self._compiled[kinds][blocks, THREADS, _as_stream(stream)]
        configured(*[_lower(value, _as_pointer) for value in arguments])

    def ptx(self, kinds: tuple[Any, ...], capability: tuple[int, int]) -> str:
        """Compile for arguments that `describe` gave. This needs no GPU."""
        options = {"device": False, "abi": "numba", "launch_bounds": self.bounds}
        return cuda.compile_ptx(self.function, _signature(kinds), cc=capability, **options)[0]


def describe(value: Any) -> tuple[Any, Any]:
    """Return what a kernel's compiled code depends on in an argument."""
    if isinstance(value, tuple):
        return type(value), tuple(map(describe, value))
    if isinstance(value, int):
        return "scalar", np.dtype(np.int64)
    return "scalar" if isinstance(value, np.generic) else "pointer", value.dtype


def _signature(kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(_numba_type(*kind) for kind in kinds)


def _numba_type(kind: Any, content: Any) -> Any:
    if isinstance(kind, type):
        return cuda.types.BaseTuple.from_types(_signature(content), kind)
    number = getattr(cuda.types, content.name)
    return number if kind == "scalar" else cuda.types.CPointer(number)


def _lower(value: Any, lower_array: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple):
        return type(value)(*[_lower(field, lower_array) for field in value])
    if isinstance(value, int | np.generic):
        return value
    assert value.flags.c_contiguous
    return lower_array(value)


def _as_pointer(array: Any) -> int:
    return array.data.ptr


def _as_flat(array: Any) -> Any:
    return array.flat


@functools.lru_cache(maxsize=64)
def _as_stream(handle: int) -> Any:
    return cuda.external_stream(handle) if handle else 0


_simulator_lock = threading.Lock()  # the simulator runs one kernel at a time


def _simulate(function: Callable[..., None], blocks: int, arguments: list[Any]) -> None:
    def thread() -> None:
        with np.errstate(all="ignore"):  # a GPU overflows in silence
            body(*arguments)

    with _simulator_lock:
        body = device_function(function)
        cuda.jit(thread)[blocks, THREADS]()
