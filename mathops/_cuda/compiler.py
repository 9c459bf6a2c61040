"""What kernels are written with, and their way to PTX. No other module imports Numba."""

import importlib
import math
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

# What compiled code depends on in an argument: "pointer" or "scalar" and a dtype, or a named
# tuple's class and the kinds of its fields.
Kind: TypeAlias = tuple[Any, Any]

NEWEST_PYTHON = 3, 14


def missing_extra(package: str, cause: object) -> ImportError:
    return ImportError(
        f"the GPU path needs {package}, which cannot be imported ({cause}). Install mathops with "
        "the extra 'cuda', as in pip install \".[cuda]\", or with 'cuda12' for CUDA 12"
    )


def _load_numba() -> Any:
    """Import Numba-CUDA, which refers to things that NumPy 2.5 deprecates or has removed."""
    if sys.version_info[:2] > NEWEST_PYTHON:
        raise ImportError(
            "the GPU path needs Python {}.{} or older, as numba-cuda reads no later "
            "bytecode".format(*NEWEST_PYTHON)
        )
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        try:
            from numba import cuda
        except ImportError as error:
            raise missing_extra("numba-cuda", error) from error
        if getattr(cuda, "implementation", None) != "NVIDIA":
            raise missing_extra("numba-cuda", "numba.cuda is plain Numba's older one")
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


def device_function(function: Callable[..., Any]) -> Any:
    """Mark a function that kernels call. Inlined, it compiles without a GPU."""
    return cuda.jit(device=True, inline="always")(function)


def _atomic_add_at_pointer() -> Any:
    """Numba's own atomics take an array, and a kernel has only bare pointers to global memory."""
    from numba.cuda.extending import intrinsic

    def emit(context, builder, signature, arguments):
        pointer, at, value = arguments
        return builder.atomic_rmw("add", builder.gep(pointer, [at]), value, "monotonic")

    return intrinsic(lambda context, pointer, at, value: (value(pointer, at, value), emit))


# Adds an integer of the array's own type to ``array[at]``, and returns what was there.
atomic_add = (lambda *x: cuda.atomic.add(*x)) if SIMULATED else _atomic_add_at_pointer()


def with_registers(function: Callable[..., None], count: int) -> Callable[..., None]:
    """Let each thread of a kernel use up to `count` registers, rather than spill a few."""
    vars(function)["launch_bounds"] = THREADS, REGISTERS // (THREADS * count)
    return function


def to_ptx(function: Callable[..., None], kinds: Iterable[Kind], capability: int) -> str:
    """Compile a kernel for a compute capability such as 90. This needs no GPU."""
    return cuda.compile_ptx(
        function,
        _signature(kinds),
        cc=divmod(capability, 10),
        launch_bounds=getattr(function, "launch_bounds", THREADS),
        debug=False,  # whatever Numba's settings, since the result is kept
        opt=True,
    )[0]


def _signature(kinds: Iterable[Kind]) -> tuple[Any, ...]:
    return tuple(_numba_type(*kind) for kind in kinds)


def _numba_type(form: Any, content: Any) -> Any:
    if isinstance(form, type):
        return cuda.types.BaseTuple.from_types(_signature(content), form)
    number = getattr(cuda.types, content.name)
    return number if form == "scalar" else cuda.types.CPointer(number)


_simulator_lock = threading.Lock()  # the simulator runs one kernel at a time


def simulate(function: Callable[..., None], blocks: int, arguments: list[Any]) -> None:
    def thread() -> None:
        with np.errstate(all="ignore"):  # a GPU overflows in silence
            body(*arguments)

    with _simulator_lock:
        body = device_function(function)
        cuda.jit(thread)[blocks, THREADS]()
