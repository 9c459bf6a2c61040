"""CuPy, as `xp`, and the state of its current GPU."""

import functools
import importlib
from typing import Any

import numpy as np

from .compiler import SIMULATED, missing_extra

try:
    xp: Any = np if SIMULATED else importlib.import_module("cupy")
except ImportError as error:
    raise missing_extra("CuPy", error) from error


@functools.cache
def require_gpu() -> None:
    try:
        xp.cuda.runtime.getDeviceCount()  # raises if there is none
    except RuntimeError as error:
        raise RuntimeError(f"no usable CUDA GPU was found ({error})") from None


def describe_gpu() -> str:
    if SIMULATED:
        return "Numba's simulator, on the CPU"
    require_gpu()
    device = xp.cuda.runtime.getDeviceProperties(xp.cuda.Device().id)
    return f"{device['name'].decode()}, compute capability {device['major']}.{device['minor']}"


def wait() -> None:
    """Let the current stream finish. Ctrl-C cannot recall what has been launched."""
    if not SIMULATED:
        xp.cuda.get_current_stream().synchronize()
