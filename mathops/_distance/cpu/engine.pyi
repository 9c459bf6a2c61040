from typing import Any

import numpy as np

from .spec import KernelSpec

class Kernel:
    dtype: np.dtype[Any]
    spec: KernelSpec
    def __init__(self, spec: KernelSpec) -> None: ...

class Source:
    kernel: Kernel
    count_a: int
    count_b: int
    pair_cost: float
    is_reproducible: bool
    holds_gil: bool
    @property
    def dtype(self) -> np.dtype[Any]: ...

class Workspaces: ...
