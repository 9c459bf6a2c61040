"""The result of `positive_negative_pair`."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from mathops._base.promotion import check_time_units
from mathops._grouping import objects
from mathops._grouping.types import Request

_Count = TypeVar("_Count", covariant=True)


@dataclass(frozen=True, eq=False, repr=False)
class PairCounts(Generic[_Count]):
    """The numbers of correctly ordered, reversed and tied pairs.

    This is the result of `positive_negative_pair`. The counts are exact integers if there were
    no weights, and floats otherwise.

    Parameters
    ----------
    positive : int, float or ndarray
        The number of pairs that the scores order as the labels do.
    negative : int, float or ndarray
        The number of pairs that the scores order the other way.
    neutral : int, float or ndarray
        The number of pairs with different labels and equal scores.
    query_id : ndarray, optional
        If the counts are arrays with an entry for each query, the sorted ids of those queries.
        It is None if the counts are totals.

    Attributes
    ----------
    ratio : float or ndarray
        ``P / N``, the positive count divided by the negative count. It is NaN if both are 0.
    concordance : float or ndarray
        ``(P + T/2) / (P + N + T)``, where ``T`` is the neutral count. It is NaN if there are
        no pairs.

    See Also
    --------
    positive_negative_pair : The function that counts the pairs.

    Notes
    -----
    Results can be added with ``+`` and `sum`. When two results by query are added, their
    queries are matched by id. Adding a result by query to a total raises a `TypeError`.

    Examples
    --------
    >>> from mathops import PairCounts
    >>> PairCounts(4, 1, 0) + PairCounts(2, 1, 2)
    PairCounts(positive=6, negative=2, neutral=2)
    """

    positive: _Count
    negative: _Count
    neutral: _Count
    query_id: NDArray[Any] | None = None

    @property
    def ratio(self) -> Any:
        """
        The positive count divided by the negative count, ``P / N``, or NaN if both are 0.

        Examples
        --------
        >>> from mathops import PairCounts
        >>> PairCounts(6, 2, 2).ratio
        3.0
        """
        return self._divide(self.positive, self.negative)

    @property
    def concordance(self) -> Any:
        """
        The fraction of pairs that are ordered correctly, with a tie counting as half.

        This is ``(P + T/2) / (P + N + T)``, or NaN if there are no pairs.

        Examples
        --------
        >>> from mathops import PairCounts
        >>> PairCounts(6, 2, 2).concordance
        0.7
        """
        positive, negative, neutral = self._counts()
        with np.errstate(all="ignore"):
            return self._divide(positive + neutral / 2, positive + negative + neutral)

    def __add__(self, other: PairCounts[_Count]) -> PairCounts[_Count]:
        if not isinstance(other, PairCounts):
            return NotImplemented
        if self.query_id is None and other.query_id is None:
            return PairCounts(
                *(a + b for a, b in zip(self._counts(), other._counts(), strict=True))
            )
        if self.query_id is None or other.query_id is None:
            raise TypeError("counts by query cannot be added to a total; use the same per_query")
        joined = _join_ids(self.query_id, other.query_id)
        ids, _, places, _ = objects.unique_along(joined, None, Request(inverse=True))
        merged = np.zeros((3, len(ids)), np.result_type(*self._counts(), *other._counts()))
        merged[:, places[: len(self.query_id)]] = self._counts()
        with np.errstate(over="ignore", invalid="ignore"):
            merged[:, places[len(self.query_id) :]] += other._counts()
        return PairCounts(merged[0], merged[1], merged[2], ids)

    def __radd__(self, other: Literal[0]) -> PairCounts[_Count]:
        # The built-in sum starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PairCounts):
            return NotImplemented
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in vars(self).items() if value is not None]
        return f"PairCounts({', '.join(shown)})"

    def _counts(self) -> tuple[Any, Any, Any]:
        return self.positive, self.negative, self.neutral

    def _divide(self, numerator: Any, denominator: Any) -> Any:
        with np.errstate(all="ignore"):
            quotient = np.asarray(numerator, np.float64) / np.asarray(denominator, np.float64)
        return float(quotient) if self.query_id is None else quotient


def _join_ids(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Concatenate query ids without rounding an integer or turning it into text."""
    if not len(first) or not len(second):
        return first if len(first) else second
    kinds = _kind_of_id(first[0]), _kind_of_id(second[0])
    if kinds[0] != kinds[1]:
        raise TypeError(f"counts whose query ids are {kinds[0]} and {kinds[1]} cannot be added")
    if {first.dtype.kind, second.dtype.kind} == {"i", "u"}:  # NumPy may promote these to float
        fits = max(first.item(-1), second.item(-1)) < 2**63
        return np.concatenate([first, second], dtype=np.int64 if fits else object, casting="unsafe")
    if first.dtype.kind in "mM":
        check_time_units([first, second], "query_id")
    return np.concatenate([first, second])


def _kind_of_id(value: object) -> str:
    """Name the kind of an id. Only ids of the same kind can be concatenated and sorted."""
    if isinstance(value, str | bytes):
        return "strings" if isinstance(value, str) else "bytes"
    if isinstance(value, np.datetime64 | np.timedelta64):
        return type(value).__name__
    return "integers" if isinstance(value, numbers.Number | np.bool_) else "objects"
