"""What the parts of clustering pass to each other."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report, progress_bar


class Merges(NamedTuple):
    """For each merge, a row of either side, and the height.

    Under centroid and median they are in order. Otherwise a stable sort by height orders them.
    """

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    heights: NDArray[np.float64]


class NotFinite(ValueError):
    """Its arguments are two rows and their distance."""

    def __str__(self) -> str:
        first, second, distance = self.args
        return (
            f"all distances must be finite, but that between rows {min(first, second)} and "
            f"{max(first, second)} is {distance}"
        )


def pair_count(rows: int) -> int:
    return rows * (rows - 1) // 2


def share_of(report: Report, share: float) -> Report:
    """Report for a stage that makes up only this share of the bar."""
    return report and (lambda pairs: report(int(pairs * share)))


@contextlib.contextmanager
def staged_bar(is_shown: bool, pairs: int) -> Iterator[Report]:
    """A bar for stages whose number is not known beforehand. It is filled up at the end."""
    left = pairs

    def count(settled: int) -> None:
        nonlocal left
        left -= settled
        report(settled)  # type: ignore[misc]

    with progress_bar(is_shown, pairs) as report:
        yield report and count
        if report is not None:
            report(left)
