"""Runs these tests on the GPU if there is one, and on Numba's simulator if not.

Set NUMBA_ENABLE_CUDASIM=1 to take the simulator in any case.
"""

import ctypes
import importlib.util
import os
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1]))  # for the references that the CPU tests use

HAS_EXTRA = importlib.util.find_spec("numba_cuda") is not None


def has_gpu():
    """Ask the driver, since Numba reads its settings when it is imported."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value


@pytest.fixture(scope="module", autouse=True)
def simulated():
    """Load the back end, and tell whether it is simulated."""
    if not HAS_EXTRA:
        pytest.skip("needs the extra 'cuda'")
    with pytest.MonkeyPatch.context() as patch:
        if not has_gpu():
            patch.setenv("NUMBA_ENABLE_CUDASIM", "1")
        from mathops._cuda import compiler

        interval = sys.getswitchinterval()
        if compiler.SIMULATED:
            from numba.cuda.simulator.kernel import BlockThread
            from numba.cuda.simulator.kernelapi import FakeCUDAShared

            # Let each thread run to its next barrier. Hundreds that all ask for the GIL every few
            # milliseconds can keep each other from it for minutes.
            sys.setswitchinterval(1)
            patch.setattr(BlockThread, "is_alive", is_alive_at_barrier)
            patch.setattr(FakeCUDAShared, "array", shared_array)
        yield compiler.SIMULATED
        sys.setswitchinterval(interval)


def is_alive_at_barrier(thread):
    """Wait until the thread blocks or ends. The simulator would poll it, holding the GIL."""
    while threading.Thread.is_alive(thread) and not thread.syncthreads_blocked:
        thread.join(1e-4)
    return threading.Thread.is_alive(thread)


def shared_array(self, shape, dtype, alignment=None):
    """Stand in for the simulator's own, which is slow and can give two threads two arrays."""
    line = sys._getframe(1).f_lineno
    return self._allocations.setdefault(line, np.full(shape, -77, dtype))


@pytest.fixture
def real_gpu(simulated):
    if simulated:
        pytest.skip("needs a GPU")


@pytest.fixture
def cupy(simulated, monkeypatch):
    """CuPy; or on the simulator a stand-in, whose arrays count as being on the GPU."""
    if not simulated:
        return importlib.import_module("cupy")
    from mathops._cuda import callers

    class Resident(np.ndarray):
        device = types.SimpleNamespace(id=0)

    module = types.ModuleType("cupy")
    module.ndarray, module.asnumpy = Resident, np.asarray
    module.asarray = lambda x: np.array(x).view(Resident)
    monkeypatch.setitem(sys.modules, "cupy", module)
    monkeypatch.setattr(callers, "_unchanged", lambda x: x.view(Resident))
    return module
