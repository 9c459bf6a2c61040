from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Rule:
    def __init__(
        self, lane: str, is_complex: bool, step_limits: Sequence[np.finfo[Any]]
    ) -> None: ...

class Comparison:
    def __init__(
        self,
        rule: Rule,
        operands: tuple[NDArray[Any], ...],
        shape: tuple[int, ...],
        equal_nan: bool,
    ) -> None: ...
    def leave_out(self, mask: NDArray[np.bool_]) -> None: ...
    def count(self, most_misses: int, threads: int) -> int: ...
    def fill(self, result: NDArray[np.bool_], threads: int) -> None: ...
    def summarise(
        self, ignored: NDArray[np.int64], threads: int
    ) -> tuple[int, int, float, float, float]: ...

def all_close_if_plain(
    a: object, b: object, rtol: object, atol: object, equal_nan: bool
) -> bool | None: ...
