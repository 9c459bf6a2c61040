"""The optional progress bar."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TypeAlias

# Called now and then with the number of pairs settled since the last call, computed or not.
Report: TypeAlias = Callable[[int], object] | None

_NO_BAR = contextlib.nullcontext()


def progress_bar(is_shown: bool, pairs: int) -> AbstractContextManager[Report]:
    return _tqdm_bar(pairs) if is_shown else _NO_BAR


@contextlib.contextmanager
def _tqdm_bar(pairs: int) -> Iterator[Report]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError(
            "progress=True needs tqdm: install it, or mathops with the extra 'progress'"
        ) from error
    with tqdm(total=pairs, unit="pair", unit_scale=True) as bar:
        yield bar.update


def share_of(report: Report, share: float) -> Report:
    """Report for a stage that makes up only this share of the bar."""
    return report and (lambda pairs: report(int(pairs * share)))


@contextlib.contextmanager
def staged_bar(is_shown: bool, pairs: int) -> Iterator[Report]:
    """A bar for stages whose number is not known beforehand. It is filled up at the end."""
    left = pairs

    def count(settled: int) -> None:
        nonlocal left
        settled = min(settled, left)
        left -= settled
        report(settled)  # type: ignore[misc]

    with progress_bar(is_shown, pairs) as report:
        yield report and count
        if report is not None:
            report(left)
