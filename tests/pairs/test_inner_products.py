"""Searches under "negative_dot", whose limits are negative and whose errors follow the norms."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from reference import HARD_KINDS, hard_rows
from search_checks import check_sample, check_search, paired_matrix, read_search

from mathops import NeighborIndex, kneighbors, radius_neighbors
from mathops._distance.cpu.store_sink import store_all_pairs
from mathops._neighbors.cpu.nearest import need_of
from mathops._pairs.brute.margins import lowered_products
from mathops._pairs.brute.producer import BruteForce
from mathops._pairs.inverted.producer import InvertedIndex
from mathops._pairs.plan import plan_pairs
from mathops._pairs.producer import Kind
from mathops._pairs.survey import Survey

DOT = {"metric": "negative_dot"}
FLOATS = [np.float32, np.float64]
KINDS = [*HARD_KINDS, "cancelling", "one long row", "whole", "odd"]


def rows_of(kind, rng, n, d, dtype):
    X, info = hard_rows(kind, rng, n, d, dtype), np.finfo(dtype)
    if kind == "cancelling":  # between even and odd rows, only the last digits are left
        X[:, :2] = 1e-2 / info.eps
        X[::2, 1] *= -1
    elif kind == "one long row":
        X[[3, 4]] *= np.array([[20], [1e9]], dtype)
    elif kind == "whole":
        X = X.round()
        X[::7] /= 4
    elif kind == "odd":
        odd = [np.nan, np.inf, -np.inf, info.max, -info.max, info.tiny, info.max**0.5]
        X[rng.permutation(n)[:21], rng.integers(d, size=21)] = odd * 3
        X[5] = 0
    return X


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_tiles_bound_the_scorer(target, rng, kind, dtype):
    for d, w in (9, None), (300, None), (33, rng.lognormal(0, 7, 33)):
        X = rows_of(kind, rng, 30, d, dtype)
        source, margin = lowered_products(read_search(X, w=w, **DOT).pairs, 1)
        lower, scores = np.empty((30, 30), source.dtype), paired_matrix(X, X, w=w, **DOT)
        store_all_pairs(source, lower, "matrix", (), 1)
        with np.errstate(all="ignore"):
            upper = lower + np.outer(*margin.scales)
        assert_array_equal(np.isnan(lower), np.isnan(scores))
        assert not (scores < lower).any()
        assert not (scores > upper)[lower > -np.inf].any()
        assert np.isfinite(lower).any() or kind in ("huge", "tiny")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["brute force", "product screen", "inverted index"])
def test_hard_rows(only, eager_threads, rng, way, kind, dtype):
    only(way)
    # The screen declines rows at the ends of float64's range, or that differ in its last digits.
    is_tamed = way == "product screen" and kind != "odd"
    X = rows_of(kind, rng, 140, 40, np.float32 if is_tamed else dtype).astype(dtype)
    if way == "inverted index":
        X = sp.csr_array(np.where(rng.random(X.shape) < 1 / np.arange(1, 41), X, 0))
    check_search(X, None, 3, workers=3, **DOT)
    check_search(X[:25], X, 100, **DOT)  # whose limits are not negative
    check_search(X[:25], X, 1, w=rng.lognormal(0, 2, 40), **DOT)


@pytest.mark.parametrize("way", ["brute force", "product screen", "inverted index"])
def test_scores_that_overflow_only_the_result(only, rng, way):
    """Such weights take the arithmetic to float64."""
    only(way)
    X = np.float32(rng.standard_normal((90, 30)) * (rng.random((90, 30)) < 0.2) * 1e10)
    X = sp.csr_array(X) if way == "inverted index" else X
    check_search(X, None, 2, w=np.full(30, 1e19), **DOT)
    assert np.isneginf(kneighbors(X, k=2, w=np.full(30, 1e19), **DOT)[0]).mean() > 0.5


def test_rows_far_longer_than_the_rest_keep_their_own_size(only, rng):
    """Their long entries meet few queries, so their cosines are small."""
    only("inverted index")
    X = sp.random_array((300, 60), density=0.1, format="lil", rng=rng)
    X[[3, 150, 299], 59], X[:, 0] = 1e4, 2 * rng.random((300, 1))
    X[[3, 150, 299], 0] = 3
    search = read_search(X.tocsr(), **DOT)
    lists = InvertedIndex(search, need_of(1), Survey(search, 1)).index
    assert lists.oversized.tolist() == [3, 150, 299]
    assert len(np.unique(lists.sizes)) == 4
    check_search(X.tocsr(), None, 2, **DOT)


def test_a_triangle_of_shuffled_rows(only, rng):
    """Each row is longer, and so nearer, than all before it."""
    only("brute force")
    X = (1 + 0.01 * rng.random((3000, 12))) * np.arange(3000)[:, np.newaxis]
    check_sample(None, X.astype(np.float32), 4, rng, **DOT)


def test_void_rows_are_set_aside_but_not_infinite_ones(rng):
    X = rng.standard_normal((3000, 16), np.float32)
    X[::5, 1], X[1:300:50, 2] = np.nan, np.inf
    check_sample(None, X, 9, rng, **DOT)
    groups = plan_pairs(read_search(X, **DOT), need_of(9), [BruteForce]).groups[1]
    assert_array_equal(groups[Kind.NAN].numbers, np.arange(0, 3000, 5))
    assert Kind.INFINITE not in groups


@pytest.mark.parametrize("radius", [np.float64(-0.1), np.float64([-0.1])])
def test_a_negative_radius_is_rounded_down(radius):
    near = np.float32(0.1)
    B = np.array([[near], [np.nextafter(near, np.float32(0))]])
    for sign, expected in (1, [0]), (-1, [1]):
        graph = radius_neighbors(np.float32([[sign]]), B, radius=sign * radius, **DOT)
        assert graph.indices.tolist() == expected
    with pytest.raises(ValueError, match="NaN"):
        radius_neighbors(B[:1], B, radius=radius * np.nan, **DOT)


def test_the_inverted_index_is_chosen_and_serves_single_queries(chosen, rng):
    X = sp.random_array((4000, 5000), density=0.003, format="csr", rng=rng)
    X.data = rng.integers(1, 4, X.nnz) * 1.0
    check_sample(None, X, 5, rng, **DOT)
    index = NeighborIndex(X, "negative_dot")
    assert chosen[0] == chosen[-1] == "InvertedIndex"
    for query in X[:1], X[1:2] / 3, -X[2:3]:
        assert_array_equal(index.kneighbors(query, k=5), kneighbors(query, X, k=5, **DOT))
