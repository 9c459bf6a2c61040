"""Censored pairs and the sparse operators, against loops over every pair or lane."""

import draw
import numpy as np
from numpy.testing import assert_array_equal

from mathops import positive_negative_pair
from mathops.sparse import masked_matmul, topk

TYPES = [np.float32, np.float64, np.longdouble, np.int8, np.uint16, np.int64, np.uint64, bool]


def draw_values(rng, shape, dtype, has_nan):
    """Values with many ties or few, among them the ends of the type's range."""
    values = rng.integers(0, draw.pick(rng, [1, 3, 50, 10**9]), shape)
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        values = (1 + values * draw.pick(rng, [info.eps, -0.25])).astype(dtype)
        odd = [0, -0.0, np.inf, -np.inf, info.max, info.smallest_subnormal, *[np.nan] * has_nan]
    else:
        odd = [False] if dtype is bool else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    is_odd = rng.random(shape) < draw.pick(rng, [0, 0.05, 0.5])
    return np.where(is_odd, rng.choice(np.array(odd, dtype), shape), values.astype(dtype))


def test_censored_pairs(target, rng):
    for _ in range(4):
        n = draw.size(rng, 1, 1200)
        score, time = (draw_values(rng, n, draw.pick(rng, TYPES), False) for _ in range(2))
        event = rng.random(n) < draw.pick(rng, [0, 0.1, 0.6, 1])
        query = rng.geometric(draw.pick(rng, [0.003, 0.1, 0.7, 1]), n)
        query = np.sort(query) if rng.random() < 0.3 else query
        weight = draw.pick(rng, [None, rng.integers(-3, 9, n) / 8])  # their sums are exact
        found = positive_negative_pair(
            *(draw.dense(rng, x) for x in (score, time, query)),
            weight=None if weight is None else draw.dense(rng, weight),
            event=draw.dense(rng, event),
            per_query=True,
            workers=draw.workers(rng),
        )
        ends_first = (time[:, None] < time) | ((time[:, None] == time) & ~event)
        i, j = np.nonzero(event[:, None] & ends_first & (query[:, None] == query))
        amounts = np.ones(len(i)) if weight is None else (weight[i] + weight[j]) / 2
        assert_array_equal(found.query_id, np.unique(query))
        for counts, is_counted in [
            (found.positive, score[i] < score[j]),
            (found.negative, score[i] > score[j]),
            (found.neutral, score[i] == score[j]),
        ]:
            right = np.bincount(query[i], amounts * is_counted, query.max() + 1)
            assert_array_equal(counts, right[found.query_id])


def draw_pattern(rng, m, n):
    is_stored = rng.random((m, n)) < draw.pick(rng, [0.01, 0.3, 2]) * rng.random((m, 1))
    return is_stored & (rng.random((m, 1)) < draw.pick(rng, [0.2, 1]))


def stored_entries(x):
    """Return which entries are stored, and all values."""
    entries = x.tocoo()
    is_stored, values = np.zeros(x.shape, bool), np.zeros(x.shape, x.dtype)
    is_stored[entries.coords], values[entries.coords] = True, entries.data
    assert is_stored.sum() == entries.nnz
    return is_stored, values


@np.errstate(all="ignore")
def test_masked_matmul(target, rng):
    for _ in range(6):
        m, n, d = draw.size(rng, 1, 70), draw.size(rng, 1, 70), draw.size(rng, 1, 300)
        x, y = (draw.rows(rng, count, d, draw.pick(rng, draw.FLOATS), True) for count in (m, n))
        x[rng.integers(m), rng.integers(d)] = draw.pick(rng, [0, np.nan, np.inf])
        is_stored = draw_pattern(rng, m, n)
        mask = draw.sparse(rng, rng.integers(0, 2, (m, n)), is_stored)
        found = masked_matmul(draw.dense(rng, x), draw.dense(rng, y).T, mask, workers=3)
        assert (type(found), found.dtype) == (type(mask), np.result_type(x, y))
        pattern, values = stored_entries(found)
        assert_array_equal(pattern, is_stored)
        i, j = np.nonzero(is_stored)
        terms, info = x[i].astype(np.longdouble) * y[j], np.finfo(found.dtype)
        right, bound = terms.sum(axis=1), 64 * info.eps * abs(terms).sum(axis=1) + d * info.tiny
        is_finite = np.isfinite(right)
        assert (abs(values[i, j] - right) <= bound)[is_finite].all()
        assert_array_equal(values[i, j][~is_finite], right[~is_finite])
        assert_array_equal(stored_entries(masked_matmul(x, y.T, mask, workers=1))[1], values)


def test_topk(target, rng):
    for _ in range(6):
        m, n = draw.size(rng, 1, 40), draw.size(rng, 1, 300)
        values = draw_values(rng, (m, n), draw.pick(rng, TYPES), True)
        is_stored, k = draw_pattern(rng, m, n), draw.size(rng, 0, draw.pick(rng, [9, 70]))
        axis, largest = draw.pick(rng, [0, 1]), rng.random() < 0.5
        x = draw.sparse(rng, *((values, is_stored) if axis else (values.T, is_stored.T)))
        found = topk(x, k, axis, largest=largest, workers=draw.workers(rng))
        is_kept = np.zeros_like(is_stored)
        for row in range(m):
            is_nan = values[row] != values[row]
            ranked = np.flatnonzero(is_stored[row] & ~is_nan).tolist()
            ranked.sort(key=values[row].__getitem__, reverse=largest)
            is_kept[row, [*ranked, *np.flatnonzero(is_stored[row] & is_nan)][:k]] = True
        assert (type(found), found.dtype) == (type(x), x.dtype)
        pattern, kept = stored_entries(found if axis else found.T)
        assert_array_equal(pattern, is_kept)
        assert_array_equal(kept[is_kept], values[is_kept])
