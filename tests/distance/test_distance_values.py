"""Values and views on which a distance could lose digits, rank or memory."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from memory import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal

import mathops
from mathops import cdist, kneighbors, pdist, rowdist


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("count", [5, 300])
@pytest.mark.parametrize(
    "types, base", [("qq", -(2**63)), ("QQ", 2**64 - 9), ("qQ", 2**62), ("qd", 2**53 - 2)]
)
def test_hamming_of_large_integers(rng, types, base, count, storage):
    steps = rng.integers(0, 5, (2, count, 9)).astype(object) * [[[1]], [[2]]]
    A, B = (np.where(x == 0, 0, x + base).astype(t) for x, t in zip(steps, types, strict=True))
    differs = A.astype(object)[:, None] != B.astype(object)
    w = rng.integers(0, 3, 9)
    assert_array_equal(cdist(storage(A), storage(B), "hamming"), differs.mean(-1))
    assert_array_equal(cdist(storage(B), storage(A), "hamming").T, differs.mean(-1))
    assert_allclose(cdist(storage(A), B, "hamming", w=w), differs @ w / w.sum(), rtol=1e-15)
    assert_array_equal(rowdist(storage(A), storage(B), "hamming"), differs.mean(-1).diagonal())
    nearest = kneighbors(storage(A), storage(B), k=3, metric="hamming")[1]
    assert_array_equal(nearest, np.argsort(differs.sum(-1), kind="stable")[:, :3])


def test_a_narrow_result_merges_no_integers():
    X = np.int32([[2**24], [2**24 + 1]])
    assert_array_equal(pdist(X, "hamming", dtype=np.float32), np.float32([1]), strict=True)


@pytest.mark.parametrize("width", [1, 3, 40])
def test_float16_is_ranked_before_it_is_rounded(rng, width):
    X = rng.integers(0, 2000, (300, width)).astype(np.float16)
    exact = ((X[:9, None].astype(int) - X[9:].astype(int)) ** 2).sum(-1)
    assert exact.max() > np.finfo(np.float16).max
    found = kneighbors(X[:9], X[9:], k=200, metric="sqeuclidean")[1]
    assert_array_equal(found, np.argsort(exact.astype(np.float32), kind="stable")[:, :200])


@pytest.mark.parametrize("box", [2 * np.pi, [0.1, 7.3, 0], 8.0])
@pytest.mark.parametrize("count", [6, 400])
def test_a_period_is_not_rounded_to_float32(rng, box, count):
    X = (rng.uniform(-1e-3, 1e-3, (count, 3)) + rng.integers(0, 3, (count, 3)) * box).astype("f4")
    exact = reference.cdist(X, X, boxsize=box)
    reference.assert_accurate(cdist(X, X, boxsize=box), exact)
    reference.assert_accurate(kneighbors(X, X, k=4, boxsize=box)[0], np.sort(exact)[:, :4])


@pytest.mark.parametrize("count, levels", [(40, 2), (1000, 3), (30_000, 5), (3000, 40)])
def test_a_singular_covariance_is_refused_for_every_seed(count, levels):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        one_hot = np.eye(levels)[rng.permutation(count) % levels * (rng.random(count) < 0.9)]
        shares = rng.dirichlet(np.ones(3), count)
        for X in np.c_[rng.random(count), one_hot], shares, shares.astype(np.float32):
            with pytest.raises(ValueError, match="singular"):
                cdist(X[:1], X[1:], "mahalanobis")


def test_a_nearly_singular_covariance_is_accepted(rng):
    X = rng.standard_normal((200, 3))
    assert_allclose(
        pdist(X @ [[1, 1, 0], [0, 1e-5, 0], [0, 0, 1]], "mahalanobis"),
        pdist(X, "mahalanobis"),
        rtol=1e-4,
    )


@pytest.mark.parametrize("count", [2, 30])
def test_too_few_rows_are_refused_before_their_covariance(rng, count):
    X = rng.random((count, 3000))

    def call():
        with pytest.raises(ValueError, match="need at least 3001 rows"):
            pdist(X, "mahalanobis")
        with pytest.raises(ValueError, match="need at least 3001 rows"):
            kneighbors(X, k=1, metric="mahalanobis")

    assert peak_bytes(call) < 10**6 + 4 * X.nbytes


def test_broadcast_views_are_not_copied(rng):
    X = rng.random((100, 400))
    a, b = np.broadcast_arrays(X[:, None], X)
    for call in [
        lambda: rowdist(a, b),
        lambda: rowdist(b, b, "cosine"),
        lambda: mathops.pairwise_distance(a, b),
        lambda: cdist(b, X[:2]),
        lambda: pdist(b),
    ]:
        assert peak_bytes(call) < b.nbytes / 4


@pytest.mark.parametrize("metric", ["cityblock", "seuclidean", lambda u, v: u[0] - 2 * v[1]])
def test_broadcast_views_give_what_their_copies_do(rng, metric):
    shape = 2, 3, 5, 4
    for _ in range(40):
        A, B = (
            np.broadcast_to(rng.random([n if rng.random() < 0.5 else 1 for n in shape]), shape)
            for _ in range(2)
        )
        B = B[(0,) * rng.integers(0, 3)]
        for function in rowdist, cdist:
            assert_allclose(function(A, B, metric), function(A.copy(), B.copy(), metric), 1e-12)


def test_hints():
    X = np.eye(3)
    for call in cdist, lambda *sets, **options: kneighbors(*sets, k=1, **options):
        with pytest.raises(ValueError, match=r"one point use reshape\(1, -1\)"):
            call(X[0], X)
        with pytest.raises(TypeError, match=r"'n_jobs'.*Use workers"):
            call(X, X, n_jobs=2)
