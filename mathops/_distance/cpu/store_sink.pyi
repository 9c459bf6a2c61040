from typing import Any, TypeAlias

from numpy.typing import NDArray

from mathops._base.progress import Report

from .engine import Source

_Axes: TypeAlias = tuple[tuple[int, int, int], ...]

def store_all_pairs(
    source: Source, out: NDArray[Any], layout: str, axes: _Axes, threads: int, report: Report = ...
) -> None: ...
def store_paired(
    source: Source, out: NDArray[Any], axes: _Axes, threads: int, report: Report = ...
) -> None: ...
