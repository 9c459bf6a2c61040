"""Counts how often scores order pairs of rows as their labels do."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mathops._base.device import check_device, runs_on_gpu
from mathops._base.validation import as_real_number

from . import inputs
from .counts import PairCounts
from .cpu import queries


@overload
def positive_negative_pair(
    score: ArrayLike,
    label: ArrayLike,
    query_id: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    event: ArrayLike | None = None,
    column: SupportsIndex | None = None,
    accumulate: PairCounts[float] | Iterable[Any] | None = None,
    per_query: Literal[False] = False,
    workers: int | None = None,
    device: str | None = None,
) -> PairCounts[float]: ...
@overload
def positive_negative_pair(
    score: ArrayLike,
    label: ArrayLike,
    query_id: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    event: ArrayLike | None = None,
    column: SupportsIndex | None = None,
    accumulate: PairCounts[NDArray[Any]] | None = None,
    per_query: Literal[True],
    workers: int | None = None,
    device: str | None = None,
) -> PairCounts[NDArray[Any]]: ...
@overload
def positive_negative_pair(
    score: ArrayLike,
    label: ArrayLike,
    query_id: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    event: ArrayLike | None = None,
    column: SupportsIndex | None = None,
    accumulate: PairCounts[Any] | Iterable[Any] | None = None,
    per_query: bool,
    workers: int | None = None,
    device: str | None = None,
) -> PairCounts[Any]: ...
def positive_negative_pair(
    score: ArrayLike,
    label: ArrayLike,
    query_id: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    event: ArrayLike | None = None,
    column: SupportsIndex | None = None,
    accumulate: PairCounts[Any] | Iterable[Any] | None = None,
    per_query: bool = False,
    workers: int | None = None,
    device: str | None = None,
) -> PairCounts[Any]:
    r"""Count the pairs of rows that a ranking orders correctly, reverses and ties.

    Only pairs of rows that belong to the same query and have different labels are counted. A
    pair is *positive* (concordant) if the scores order it as the labels do, *negative*
    (discordant) if they order it the other way, and *neutral* if the scores are equal. With
    labels :math:`y`, scores :math:`s` and weights :math:`w`, the positive count is

    .. math:: P = \sum_{y_i > y_j,\; s_i > s_j} \frac{w_i + w_j}{2}

    The negative count :math:`N` and the neutral count :math:`T` are the same sum over the pairs
    with :math:`s_i < s_j` and with :math:`s_i = s_j`.

    Parameters
    ----------
    score : array_like, shape (n,) or (n, depth)
        The model's score for each row. If it has several columns, `column` must select one.
    label : array_like, shape (n,) or (n, 1)
        The true relevance of each row, or its survival time. Dates and durations are accepted
        too. An ordered categorical, here or as `score`, is compared in its declared order.
    query_id : array_like, shape (n,) or (n, 1), optional
        The query that each row belongs to, as an integer, string, date, duration or UUID. The
        rows of a query need not be adjacent. By default all rows belong to one query, with id
        0. Boolean ids are accepted only if `event` is also given, because other libraries take
        the event flags as their third argument.
    weight : array_like, shape (n,) or (n, 1), optional
        The weight of each row, which may be negative. The weight of a pair is the mean of its
        two rows' weights. By default each pair counts as 1.
    event : array_like of bool, shape (n,) or (n, 1), optional
        For right-censored times, whether the event was observed. Where this is false, `label`
        is only a lower bound on the time. A pair then counts only if its earlier time is an
        observed event. If an event and a censored row have the same time, the event counts as
        the earlier. This argument is not supported on a GPU.
    column : int, optional
        The column of `score` to use, in ``[-depth, depth)``. For the output of a binary
        classifier's ``predict_proba``, pass 1.
    accumulate : PairCounts or three numbers, optional
        Counts to add to the result, such as those of earlier batches. The object is not
        modified. All rows of a query must be in the same batch.
    per_query : bool, optional
        Whether to return arrays with a count for each query, instead of totals. The default
        is False.
    workers, device : optional
        See `pdist`.

    Returns
    -------
    PairCounts
        The counts, which are exact integers without `weight`, and float64 with it. With
        `per_query`, each count is an array, in the order of the result's sorted ``query_id``.

    Raises
    ------
    ValueError
        If the inputs differ in length, `column` is missing or out of range, a value is NaN,
        `query_id` is boolean and `event` is not given, `event` has a value other than 0 and
        1, or `accumulate` does not hold three numbers.

    See Also
    --------
    PairCounts : The result, with its ratio and concordance.
    scipy.stats.kendalltau : A rank correlation built on the same counts.

    Notes
    -----
    The function takes :math:`O(n \log n)` time and :math:`O(n)` memory, whatever the sizes of
    the queries. Integer scores and labels are compared exactly.

    The order of the arguments is (score, label), the reverse of scikit-learn's
    ``(y_true, y_score)``.

    With labels 0 and 1 and no weights, the concordance is the area under the ROC curve. With
    weights the two differ, because the weighted area gives a pair the product of its rows'
    weights, and this function gives it their mean.

    With `event`, the concordance is Harrell's C. A higher score predicts a longer time, as in
    lifelines, so a risk score must be negated.

    PaddlePaddle's operator of this name also adds ties to the negative count, although its
    documentation does not say so. This function follows that documentation.

    Examples
    --------
    >>> from mathops import positive_negative_pair
    >>> score = [0.9, 0.4, 0.4, 0.2, 0.7]
    >>> label = [2, 1, 0, 1, 0]
    >>> query = ["a", "a", "a", "b", "b"]
    >>> counts = positive_negative_pair(score, label, query)
    >>> counts
    PairCounts(positive=2, negative=1, neutral=1)
    >>> counts.concordance
    0.625
    >>> positive_negative_pair(score, label, query, per_query=True).negative
    array([0, 1])

    The second patient left the study on day 20, and so cannot be compared with the third:

    >>> risk, days, died = [3.0, 1.0, 2.0], [10, 20, 30], [True, False, True]
    >>> positive_negative_pair([-r for r in risk], days, event=died)
    PairCounts(positive=2, negative=0, neutral=0)
    """
    given = score, label, query_id, weight
    if event is not None:
        check_device(device, *given, event, what="event")
    on_gpu = runs_on_gpu(device, *given)
    start = None if accumulate is None else _starting_counts(accumulate, per_query)
    if on_gpu:
        from .cuda import run

        totals, ids = run.count_on_gpu(given, column, per_query, workers)
    else:
        rows = inputs.read_rows(*given, event, column, workers)
        totals, first_rows = queries.count_on_cpu(rows, per_query, workers)
        ids = None if first_rows is None else rows.ids_at(first_rows)
    counts: PairCounts[Any]
    if ids is None:
        counts = PairCounts(*totals.tolist())
    else:
        counts = PairCounts(totals[0], totals[1], totals[2], ids)
    return counts if start is None else start + counts


def _starting_counts(accumulate: Any, per_query: bool) -> PairCounts[Any]:
    if not isinstance(accumulate, PairCounts):
        expected = "accumulate must be a PairCounts or three numbers (positive, negative, neutral)"
        try:
            values = list(accumulate)
        except TypeError:
            raise TypeError(f"{expected}, got {accumulate!r}") from None
        if len(values) != 3:
            raise ValueError(f"{expected}, got {len(values)} values")
        positive, negative, neutral = map(_starting_count, values)
        accumulate = PairCounts(positive, negative, neutral)
    if per_query and accumulate.query_id is None:
        raise TypeError("with per_query=True, accumulate must hold counts by query, got a total")
    if not per_query and accumulate.query_id is not None:
        raise TypeError("accumulate holds counts by query, so pass per_query=True")
    return accumulate


def _starting_count(value: Any) -> float:
    """Return a Python number, which is an integer if `value` is."""
    if hasattr(value, "item") and np.shape(value) in ((), (1,)):
        value = value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    return as_real_number(value, "each value of accumulate")
