from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Summaries: TypeAlias = tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]

def centre_runs(
    rows: NDArray[Any],
    length: int,
    centred: NDArray[Any] | None,
    exponent_of_zero: int,
    threads: int,
) -> _Summaries: ...
def centre_sparse_columns(
    values: NDArray[np.float64],
    starts: NDArray[np.int64],
    row_count: int,
    exponent_of_zero: int,
    threads: int,
) -> _Summaries: ...
def extremes_of_runs(rows: NDArray[Any], length: int, threads: int) -> NDArray[Any]: ...
