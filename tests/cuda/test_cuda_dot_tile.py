"""The dot form on the GPU path: guarded for all pairs, and as the screen of a search.

On the simulator a tile has 16 rows of each side (8 in float64), a slab 2 columns and a run 4. On a
GPU they have 128 (64), 16 and 64.
"""

import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from reference import HARD_KINDS, assert_accurate, hard_rows

import mathops

FLOATS = [np.float32, np.float64]
CUDA = {"device": "cuda"}


@pytest.fixture
def launched(monkeypatch):
    """Take the dot tile at any size. Return the names of the kernels that are then launched."""
    from mathops._cuda.kernels import Kernel
    from mathops._distance.cuda import dot_form
    from mathops._neighbors.cuda import run, screen

    for name in "FEWEST_COLUMNS", "FEWEST_ROWS", "FEWEST_STEPS":
        monkeypatch.setattr(dot_form, name, 1)
    monkeypatch.setattr(screen, "CANDIDATES_PER_NEIGHBOR", 1)
    monkeypatch.setattr(run, "FEWEST_UNSCREENED", 1)
    names, launch = [], Kernel.__call__
    monkeypatch.setattr(
        Kernel, "__call__", lambda self, *x: names.append(self.factory.__name__) or launch(self, *x)
    )
    return names


@pytest.fixture
def guarded(launched, monkeypatch):
    """Take it whatever the sample says."""
    monkeypatch.setattr("mathops._distance.cuda.dot_form.MOST_REDONE", 1)
    return launched


@pytest.fixture
def shape(simulated):
    return (17, 7) if simulated else (261, 135)


@pytest.mark.parametrize(
    "metric, dtype, weighted",
    [("euclidean", "f4", False), ("sqeuclidean", "f8", True), ("correlation", "f4", True)],
)
def test_all_pairs(guarded, rng, shape, metric, dtype, weighted):
    X = reference.rows_for(metric, rng, *shape, dtype)
    X[2], X[3, -1], X[4, 0], X[5] = X[0], np.nan, np.inf, 0
    options = {"metric": metric, **reference.params_for(metric, rng, shape[1], weighted)}
    square = mathops.cdist(X, X.copy(), **options, **CUDA)
    assert_accurate(square, reference.cdist(X, X, **options), **options)
    assert_array_equal(square, square.T)
    assert square[0, 2] == 0
    assert_array_equal(mathops.pdist(X, **options, **CUDA), square[np.triu_indices(len(X), 1)])
    assert guarded.count("guarded_pairs") == 2


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_hard_rows(guarded, rng, simulated, kind, dtype):
    X = hard_rows(kind, rng, *((6, 5) if simulated else (140, 70)), dtype)
    for metric in "sqeuclidean", "cosine":
        assert_accurate(mathops.pdist(X, metric, **CUDA), reference.pdist(X, metric), metric)
    assert "guarded_pairs" in guarded


def test_wide_rows(guarded, rng, simulated):
    X = hard_rows("constant", rng, 3, 1201 if simulated else 1_000_001, np.float32)
    X[1] *= -np.sign(X[0] * X[1])
    X[2, ::2] *= -1
    assert_accurate(mathops.pdist(X, "cosine", **CUDA), reference.pdist(X, "cosine"), "cosine")
    assert "guarded_pairs" in guarded


def test_batches_in_pieces(guarded, monkeypatch, rng):
    monkeypatch.setattr("mathops._distance.cuda.store.PIECE_BYTES", 200)
    X = rng.standard_normal((2, 10, 3))
    assert_accurate(mathops.pdist(X, **CUDA), np.array([reference.pdist(x) for x in X]))
    assert guarded.count("guarded_pairs") > 2


@pytest.mark.parametrize("reach, w, is_taken", [(99, None, 1), (1500, None, 0), (99, [2] * 5, 0)])
def test_whole_numbers_stay_exact(guarded, rng, reach, w, is_taken):
    X = rng.integers(0, reach, (6, 5)) + 1000
    X[0], X[1] = 1000, 1000 + reach
    exact = ((X[:, np.newaxis] - X) ** 2 * (w or 1)).sum(axis=-1)
    assert_array_equal(mathops.cdist(X, X, "sqeuclidean", w=w, dtype="f4", **CUDA), exact)
    assert guarded.count("guarded_pairs") == is_taken


@pytest.mark.parametrize("kind, is_taken", [("offset", True), ("clusters", False), ("huge", False)])
def test_the_sample_declines_rows_that_would_be_redone(launched, rng, kind, is_taken):
    X = hard_rows(kind, rng, 8, 40, np.float32)
    mathops.cdist(X[:4], X[4:], **CUDA)
    assert ("guarded_pairs" in launched) == is_taken


def check_search(launched, monkeypatch, *sets, **options):
    """Compare with the plain way, to the bit. Return how many blocks the screen left to that."""
    found = mathops.kneighbors(*sets, **options, **CUDA)
    assert "_list_hits" in launched
    plain_blocks = launched.count("all_pairs") - 1
    with monkeypatch.context() as patch:
        patch.setattr("mathops._neighbors.cuda.screen.try_screen", lambda *_: False)
        for actual, wanted in zip(found, mathops.kneighbors(*sets, **options, **CUDA), strict=True):
            assert_array_equal(actual, wanted, strict=True)
    launched.clear()
    return plain_blocks


@pytest.mark.parametrize(
    "metric, dtype, weighted",
    [
        ("euclidean", "f4", False),
        ("sqeuclidean", "f8", True),
        ("cosine", "f4", False),
        ("negative_dot", "f4", True),
    ],
)
def test_search(launched, monkeypatch, rng, shape, metric, dtype, weighted):
    X = rng.standard_normal(shape).astype(dtype)
    X[7], X[3, -1], X[6, 0], X[5] = X[0], np.nan, np.inf, 0
    options = {"metric": metric, **reference.params_for(metric, rng, shape[1], weighted)}
    check_search(launched, monkeypatch, X, k=2, **options)


@pytest.mark.parametrize("kind", HARD_KINDS)
def test_the_screen_drops_no_neighbor_of_hard_rows(launched, monkeypatch, rng, simulated, kind):
    X = hard_rows(kind, rng, *((16, 3) if simulated else (900, 70)), np.float32)
    for metric in "euclidean", "negative_dot":
        check_search(launched, monkeypatch, X[:4], X, k=2, metric=metric)


def test_neighbors_that_the_dot_form_cannot_tell_apart(launched, monkeypatch, rng):
    """Their distances are far below its error, as they are far from the centre."""
    X = np.float32(rng.standard_normal((32, 3)))
    X[::3] = 1234 + X[::3] / 100
    check_search(launched, monkeypatch, X[:12:3], X[1:] + np.float32(0.005), k=1)


def test_only_queries_with_too_many_hits_take_the_plain_way(launched, monkeypatch, progress_bars):
    from mathops._distance.cuda.dot_tile import tile_size

    monkeypatch.setattr("mathops._neighbors.cuda.screen.SPARE_HITS", 0)
    size = tile_size(np.float64)
    A, B = np.full((2 * size + 1, 1), -1.0), np.arange(16.0)[:, np.newaxis]
    assert check_search(launched, monkeypatch, A[:2], B, k=1) == 0
    A[size] = 99  # for which each candidate is nearer than the last
    assert check_search(launched, monkeypatch, A, B, k=1, progress=True) == 2
    assert progress_bars[0] == (16 * len(A),) * 2


def test_bands_and_pieces_of_a_set_against_itself(launched, monkeypatch, simulated):
    monkeypatch.setattr("mathops._neighbors.cuda.screen.SPARE_HITS", -2)
    monkeypatch.setattr("mathops._neighbors.cuda.run.SCREENED_QUERIES", 11 if simulated else 150)
    monkeypatch.setattr("mathops._distance.cuda.store.PIECE_BYTES", 256 if simulated else 2**14)
    X = np.arange(13.0 if simulated else 400.0)[:, np.newaxis] ** 1.5
    assert check_search(launched, monkeypatch, X, k=2, include_self=True) > 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_large(real_gpu, rng, metric):
    X = rng.standard_normal((100_003, 130), np.float32)
    found = mathops.cdist(X[:1000], X, metric, **CUDA)
    assert_accurate(found[-3:], reference.cdist(X[997:1000], X, metric), metric)
    distances = mathops.kneighbors(X[:1000], X, k=10, metric=metric, **CUDA)[0]
    np.testing.assert_allclose(distances, np.sort(found)[:, :10], rtol=3e-5)
