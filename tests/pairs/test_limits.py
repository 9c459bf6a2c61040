"""Work that cannot fit is refused with its size and a cure, and no result is held twice."""

import numpy as np
import pytest
import scipy.sparse as sp
from memory import peak_bytes, resize_is_traced_twice

from mathops import cdist, kneighbors, pdist, radius_neighbors
from mathops._base import cgroups, memory

GRAPH = r"at least [\d,]+ entries, needs [\d,.]+ GB.*smaller radius"


@pytest.fixture
def container(monkeypatch):
    """Allow 100 MB, with no swap."""
    monkeypatch.setattr(cgroups, "memory", lambda: 10**8)
    if memory.total_memory() != 10**8:
        pytest.skip("this system has swap, or no cgroups")


def test_a_search_counts_both_its_arrays(container, rng):
    X = rng.random((20_000, 3))
    with pytest.raises(MemoryError, match=r"needs 0.1 GB.*fewer neighbours"):
        kneighbors(X, k=400)
    with pytest.raises(MemoryError, match=r"needs 0.1 GB.*kneighbors"):
        cdist(X[:700], X)


@pytest.mark.parametrize("way", ["brute force", "tree", "fused tree"])
def test_a_search_stops_once_its_graph_cannot_fit(container, only, rng, way):
    """It has too few pairs to be sized beforehand."""
    only(way)
    with pytest.raises(MemoryError, match=GRAPH):
        radius_neighbors(rng.random((5000, 3)), radius=2)


def test_so_does_one_by_sorting(container, rng):
    with pytest.raises(MemoryError, match=GRAPH):
        radius_neighbors(rng.random((3000, 1)).astype(np.longdouble), radius=2)


def test_the_survey_refuses_a_graph_before_the_search(monkeypatch, rng):
    monkeypatch.setattr("mathops._neighbors.cpu.by_tree.Within", None)
    monkeypatch.setattr("mathops._pairs.plan.Plan.feed", None)
    with pytest.raises(MemoryError, match=GRAPH):
        radius_neighbors(rng.random((3 * 10**6, 1), np.float32), radius=0.5)


def test_so_does_a_clump_of_copies_too_small_for_the_survey(container, monkeypatch, rng):
    monkeypatch.setattr("mathops._pairs.plan.Plan.feed", None)
    count = 200_000
    S = sp.csr_array((rng.random(count) + 1, np.arange(count), np.arange(count + 1)))
    S = S[np.where(rng.random(count) < 0.02, 0, np.arange(count))]
    with pytest.raises(MemoryError, match=r"at least 1[56],\d+,\d+ entries"):
        radius_neighbors(S, radius=0.2, metric="cosine")


@pytest.mark.parametrize("width", [3, 20])
def test_the_own_row_goes_first_without_a_copy(rng, width):
    X = rng.random((20_000, width), "f4")
    own, plain = (
        peak_bytes(lambda flag=flag: kneighbors(X, k=30, include_self=flag))
        for flag in (True, False)
    )
    assert own < 1.1 * plain


@pytest.mark.parametrize("is_one_set", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.longdouble])
def test_a_graph_takes_little_more_than_itself(only, rng, is_one_set, dtype):
    X = rng.random((3500, 3)).astype(dtype)
    if dtype is np.float32:
        only("brute force")
    elif resize_is_traced_twice():
        pytest.skip("this NumPy misreports the peak of a graph that grows in place")
    graphs = []
    peak = peak_bytes(
        lambda: graphs.append(radius_neighbors(X, None if is_one_set else X, radius=0.9, workers=2))
    )
    assert graphs[0].nnz > 10**7
    assert peak < 1.3 * (graphs[0].data.nbytes + graphs[0].indices.nbytes)


def test_copies_that_are_not_near_each_other_make_no_graph(container, rng):
    X = rng.random((20_000, 64)) < 0.5
    X[:19_000] = False
    graph = radius_neighbors(X, radius=0.6, metric="russellrao")
    assert graph.nnz == (pdist(X[19_000:], "russellrao") <= 0.6).sum() * 2 > 0
