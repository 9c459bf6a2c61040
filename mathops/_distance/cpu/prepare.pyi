from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .engine import Kernel

class Values(NamedTuple):
    lowest: float
    highest: float
    smallest_nonzero: float
    has_nan: bool
    is_whole: bool
    def merged_with(self, other: Values) -> Values: ...
    @property
    def are_finite(self) -> bool: ...
    @property
    def are_binary(self) -> bool: ...
    def overflow_guard(self, dtype: np.dtype[Any], terms: int) -> float: ...

def convert(rows: NDArray[Any], dtype: np.dtype[Any], threads: int) -> NDArray[Any]: ...
def prepare(
    kernel: Kernel, preparation: str, rows: NDArray[Any], threads: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def survey(matrices: Iterable[NDArray[Any]], threads: int) -> Values: ...
def pack_bits(rows: NDArray[Any], threads: int) -> tuple[NDArray[Any], NDArray[Any]]: ...
