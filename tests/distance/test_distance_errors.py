"""Each refusal of the distance functions names its cause."""

import numpy as np
import pytest
import scipy.sparse as sp

from mathops import NeighborIndex, cdist, hdbscan, kneighbors, pairwise_distance, pdist, rowdist

X3 = np.array([[1.0, 7], [3, 2], [9, 4]])


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: pdist([1, 2, 3]), ValueError, r"X must be 2-dimensional.*\(3,\)"),
        (lambda: rowdist(1, [1]), ValueError, r"XA must have shape \(d,\).*scalar"),
        (lambda: pdist([[1, 2], [3]]), ValueError, "X cannot be read"),
        (lambda: cdist(X3, np.ones((2, 3))), ValueError, "columns, got 2 and 3"),
        (lambda: rowdist(X3, X3[:2]), ValueError, "do not broadcast"),
        (lambda: cdist(np.ones((2, 1, 1)), np.ones((3, 1, 1))), ValueError, "batches"),
        (lambda: pdist(X3 * 1j), TypeError, "complex"),
        (lambda: pdist(sp.csr_array(X3 * 1j)), TypeError, "complex"),
        (lambda: pdist([["1"], ["2"]]), TypeError, "text"),
        (lambda: pdist(np.array([["1"], [2]], object)), TypeError, "text"),
        (lambda: pdist(np.ma.masked_greater(X3, 8)), ValueError, "masked"),
        pytest.param(
            lambda: pdist(sp.csr_array(np.eye(9, dtype="g"))),
            TypeError,
            "longdouble",
            marks=pytest.mark.skipif(np.dtype("g").itemsize == 8, reason="longdouble is float64"),
        ),
        (lambda: pdist(sp.csr_array(([1.0], [9], [0, 1, 1]), (2, 2))), ValueError, "out of range"),
        (lambda: pdist(X3, "euclidian"), ValueError, "nearest names are euclidean"),
        (lambda: pdist(X3, "zzz"), ValueError, "the metrics are braycurtis"),
        (lambda: pdist(X3, [2]), TypeError, "metric must be"),
        (lambda: pdist(X3, 2, p=3), TypeError, "p was given twice"),
        (lambda: pdist(X3, p=np.nan), ValueError, "p must be a real number"),
        (lambda: pdist(X3, p=10**400), ValueError, "p is too large"),
        (lambda: pdist(X3, p="2"), TypeError, "p must be a real number"),
        (lambda: pdist(X3, "cosine", p=3), TypeError, "'cosine' does not take.*'p'"),
        (lambda: pdist(X3, "js", w=[1, 1]), TypeError, "does not take.*'w'"),
        (lambda: pdist(X3, w=[1, -1]), ValueError, "non-negative.*column 1"),
        (lambda: pdist(X3, w=[1, np.nan]), ValueError, "finite"),
        (lambda: pdist(X3, w=[1, 2, 3]), ValueError, r"w must have shape \(2,\)"),
        (lambda: pdist(X3, boxsize=-1), ValueError, "boxsize must be positive"),
        (lambda: pdist(X3, "se", V=[0, 1]), ValueError, "V must be positive"),
        (lambda: pdist(X3 * [1, 0] + 0.1, "se"), ValueError, "column 1 has a variance of 0"),
        (lambda: pdist(sp.eye_array(3, 2**40), "se"), ValueError, "column 3 has a variance"),
        (lambda: pdist(X3, "mah", VI=np.eye(3)), ValueError, r"VI must have shape \(2, 2\)"),
        (lambda: pdist(X3[:2], "mah"), ValueError, "singular"),
        (lambda: pdist(X3[:, :1] * [1, 0.3], "mah"), ValueError, "singular.*column 1"),
        (lambda: pdist(np.ones((2, 3)), "haversine"), ValueError, "2 columns"),
        (lambda: pdist(X3, dtype=int), TypeError, "dtype must be"),
        (lambda: pdist(X3, workers=0), ValueError, "workers"),
        (lambda: pdist(X3, workers=-10_000), ValueError, "workers"),
        (lambda: pdist(X3, workers=1.5), TypeError, "workers"),
        (lambda: pdist(X3, device="tpu"), ValueError, "device"),
        (lambda: pdist(X3, out=[0, 0, 0]), TypeError, "out must be a NumPy array"),
        (lambda: pdist(X3, out=np.empty(4)), ValueError, r"out must have shape \(3,\)"),
        (lambda: pdist(X3, out=np.empty(3, int)), ValueError, "out must have a floating"),
        (lambda: pdist(X3, out=np.empty(6)[::2]), ValueError, "out must be C-contiguous"),
        (lambda: pdist(X3, out=np.frombuffer(bytes(24))), ValueError, "out must be writeable"),
        (lambda: pdist(X3, out=X3.ravel()[3:]), ValueError, "out must not overlap"),
        (lambda: pdist(np.zeros((5_000_000, 1))), MemoryError, "100,000.0 GB.*kneighbors"),
        (lambda: pairwise_distance(X3, X3, epsilon=np.nan), ValueError, "epsilon"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_batch_is_offered_only_where_it_is_taken():
    with pytest.raises(ValueError, match=r"\(n, d\), or a batch with shape \(\.\.\., n, d\); got"):
        pdist([1, 2, 3])
    for call in NeighborIndex, lambda x: kneighbors(x, k=1), hdbscan:
        with pytest.raises(ValueError, match=r"with shape \(n, d\); got shape \(3,\); for one"):
            call([1, 2, 3])
