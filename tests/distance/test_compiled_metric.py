"""A ``scipy.LowLevelCallable`` as the metric, against the same function in Python."""

import ctypes
import pickle
import threading

import numpy as np
import pytest
import scipy
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from mathops import NeighborIndex, cdist, kneighbors, pdist, radius_neighbors, rowdist

ROW = ctypes.POINTER(ctypes.c_double)
FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ROW, ROW, ctypes.c_ssize_t, ctypes.c_void_p)
SCALE = ctypes.c_double(3)


def lopsided(u, v):
    return abs(u[0] - 3 * v[-1]) + len(u)


@FUNCTION
def by_pointers(u, v, width, scale):
    return abs(u[0] - ctypes.cast(scale, ROW)[0] * v[width - 1]) + width


METRIC = scipy.LowLevelCallable(by_pointers, ctypes.cast(ctypes.pointer(SCALE), ctypes.c_void_p))


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sp.csc_array])
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64, np.longdouble])
def test_every_function(storage, dtype, eager_threads, rng):
    dense = rng.integers(0, 9, (300, 3)).astype(dtype)
    X, few = storage(dense), storage(dense[:11])
    for call in [
        lambda metric: pdist(few, metric, workers=2),
        lambda metric: cdist(dense[:9], X, metric, workers=2),
        lambda metric: rowdist(X, dense[::-1], metric),
        lambda metric: kneighbors(few, k=3, metric=metric),
        lambda metric: radius_neighbors(few, radius=9, metric=metric).toarray(),
        lambda metric: NeighborIndex(few, metric).kneighbors(few[:2], k=3),
    ]:
        assert_array_equal(call(METRIC), call(lopsided), strict=True)


def test_it_runs_on_several_threads_and_cannot_change_the_input():
    threads, both = set(), threading.Event()

    @FUNCTION
    def meddle(u, v, width, _):
        threads.add(threading.get_ident())
        if len(threads) > 1 or not both.wait(20):
            both.set()
        u[0] = v[0] = 7
        return 0

    X = np.zeros((200, 50))
    pdist(X, scipy.LowLevelCallable(meddle), workers=2)
    assert (len(threads), X.any()) == (2, False)


def test_dask(rng):
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("mathops.dask")
    X = rng.random((20, 3))
    assert_array_equal(lazy.pdist(da.from_array(X, (7, 3)), METRIC).compute(), pdist(X, lopsided))


def test_errors():
    wrong = scipy.LowLevelCallable(ctypes.CFUNCTYPE(ctypes.c_double, ROW, ROW)(lambda u, v: 0))
    with pytest.raises(TypeError, match=r"double \(double \*, double \*, intptr_t, void \*\)"):
        pdist(np.eye(2), wrong)
    with pytest.raises(TypeError, match="takes no parameters, got w"):
        pdist(np.eye(2), METRIC, w=[1, 1])
    with pytest.raises(TypeError, match="X must hold real numbers"):
        pdist([["a"], ["b"]], METRIC)
    with pytest.raises(TypeError, match="LowLevelCallable metric cannot be pickled"):
        pickle.dumps(NeighborIndex(np.eye(2), METRIC))
