"""The memory layout and storage type of the rows do not change their distances."""

import itertools

import numpy as np
import pytest
import scipy.spatial.distance as scipy_distance
from numpy.testing import assert_allclose, assert_array_equal
from reference import rows_for

from mathops import cdist, kneighbors, pdist, rowdist
from mathops._distance.metrics import METRICS


def layouts(X):
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    unaligned[...] = X
    frozen = X.copy()
    frozen.flags.writeable = False
    yield from [unaligned, frozen, np.asfortranarray(X), X.astype(X.dtype.newbyteorder())]
    yield from [X[::-1].copy()[::-1], X.repeat(2, 0)[::2], X.repeat(2, 1)[:, ::2]]
    yield from [np.hstack([X, X])[:, : X.shape[1]], np.ma.array(X), X.tolist()]


@pytest.mark.parametrize("metric", METRICS)
def test_any_memory_layout(rng, metric):
    X = rows_for(metric, rng, 21, 11)
    expected = pdist(X, metric)
    for view in layouts(X):
        assert_array_equal(pdist(view, metric), expected)
        assert_array_equal(view, X)


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "f8", "g"])
@pytest.mark.parametrize("n, d", [(12_001, 3), (1025, 33), (9, 5000)])
def test_long_input_of_any_type_and_layout(eager_threads, rng, n, d, dtype):
    """Few queries convert the rows block by block, and many convert them first."""
    X = rng.uniform(0, 9, (n, d)).astype(dtype)
    X[n // 2] = X[0]
    arithmetic = X.dtype if dtype in ("f4", "g") else np.dtype(np.float64)
    plain = X.astype(arithmetic)
    for call in [
        lambda rows: cdist(rows[:3], rows, dtype=arithmetic, workers=3),
        lambda rows: cdist(rows, rows[:8], p=1, dtype=arithmetic, workers=3),
        lambda rows: rowdist(rows, rows[::-1], p=3, dtype=arithmetic, workers=3),
        lambda rows: rowdist(rows, rows[0], dtype=arithmetic, workers=3),
        lambda rows: kneighbors(rows, rows[:2], k=2, dtype=arithmetic, workers=3)[0],
    ]:
        expected = call(plain)
        for view in itertools.islice(layouts(X), 7):
            assert_array_equal(call(view), expected)
    doubles = plain.astype(np.float64)  # on Windows, SciPy's distances crash on longdouble
    assert_allclose(cdist(plain[:3], plain), scipy_distance.cdist(doubles[:3], doubles), rtol=1e-5)
