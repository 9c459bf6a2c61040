import numpy as np
import pytest
import scipy.spatial.distance as scipy_distance
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mathops import condensed_index, condensed_pair, squareform


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", ">f8", "g", "c16", "m8[s]", "S3", "U3", "O"])
@pytest.mark.parametrize("n", [1, 2, 63, 64, 65, 66, 129, 300])
def test_squareform_round_trip(eager_threads, rng, n, dtype):
    vector = rng.integers(0, 99, n * (n - 1) // 2).astype(dtype)
    expected = np.zeros((n, n), dtype)
    expected[np.triu_indices(n, 1)] = expected.T[np.triu_indices(n, 1)] = vector
    square = squareform(vector)
    assert square.dtype == vector.dtype
    assert_array_equal(square, expected)
    assert_array_equal(squareform(square.T), vector)


def test_squareform_batches(rng):
    vectors = rng.random((2, 3, 20))[..., ::2]
    squares = squareform(vectors, "ToMatrix")
    assert_array_equal(squares[1, 2], scipy_distance.squareform(vectors[1, 2]))
    assert_array_equal(squareform(squares, "tovector"), vectors)


def test_squareform_checks():
    assert_array_equal(squareform([[0, np.nan], [np.nan, 0]]), [np.nan])
    assert_array_equal(squareform([[5, 1], [2, 5]], checks=False), [1])
    lopsided = np.zeros((600, 600))
    lopsided[599, 3] = np.nan
    with pytest.raises(ValueError, match="symmetric"):
        squareform(lopsided)


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8", "c16"])
def test_every_entry_is_checked_for_symmetry(eager_threads, dtype):
    for i, j in [(0, 1), (63, 0), (63, 64), (64, 129), (129, 128), (0, 129)]:
        squares = np.zeros((3, 130, 130), dtype)
        squares[2, i, j] = 1
        with pytest.raises(ValueError, match="symmetric"):
            squareform(squares, "tovector")


def test_only_unequal_bytes_are_compared_by_value(monkeypatch):
    assert_array_equal(
        squareform([[0, 0.0, np.nan], [-0.0, 0, 1], [-np.nan, 1, 0]]), [0, np.nan, 1]
    )
    monkeypatch.setattr("mathops._distance.condensed._check_symmetric_values", pytest.fail)
    assert_array_equal(squareform(squareform(np.arange(4950.0))), np.arange(4950))


def test_indices_of_any_type_and_layout(eager_threads):
    i, j = np.arange(3, dtype=">i2")[:, np.newaxis], np.arange(9, 2, -2, dtype=np.uint64)
    positions = condensed_index(10, i, j)
    assert_array_equal(positions, scipy_distance.squareform(np.arange(45))[i, j], strict=True)
    assert_array_equal(condensed_pair(10, positions[:, ::-2]), np.broadcast_arrays(i, j[::-2]))
    assert {type(x) for x in [condensed_index(3, 0, 1), *condensed_pair(3, 0)]} == {np.int64}
    with pytest.raises(ValueError, match=f"got {2**64 - 1}"):
        condensed_pair(10, np.array([*range(40), 2**64 - 1], np.uint64))


@pytest.mark.parametrize("n", [0, 1, 2, 3, 50])
def test_indices_follow_the_upper_triangle(eager_threads, n):
    i, j = np.triu_indices(n, 1)
    assert_array_equal(condensed_index(n, i, j), np.arange(len(i)))
    assert_array_equal(condensed_index(n, j.astype(np.uint8), i), np.arange(len(i)))
    assert_array_equal(condensed_pair(n, np.arange(len(i))), (i, j))


@given(st.integers(2, 2**32) | st.integers(2**32 - 3, 2**32), st.data())
def test_indices_are_exact_at_any_size(n, data):
    row = data.draw(st.integers(0, n - 2))
    for i in (0, row, n - 2 - row):
        for j in (i + 1, n - 1):
            position = n * i - i * (i + 1) // 2 + j - i - 1
            assert condensed_index(n, i, j) == position
            assert condensed_pair(n, position) == (i, j)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: squareform([1, 2]), ValueError, "condensed vector"),
        (lambda: squareform(1, "tomatrix"), ValueError, "condensed vector"),
        (lambda: squareform(np.zeros((2, 3))), ValueError, "square"),
        (lambda: squareform([1], "tovector"), ValueError, "square"),
        (lambda: squareform(np.zeros((2, 2, 2))), ValueError, "for a batch"),
        (lambda: squareform(np.eye(2)), ValueError, "diagonal"),
        (lambda: squareform([1], "yes"), ValueError, "force"),
        (lambda: condensed_index(4, 1, [2, 1]), ValueError, "must differ"),
        (lambda: condensed_index(4, -1, 2), ValueError, r"i must be in \[0, 4\)"),
        (lambda: condensed_index(4, [0, 1], [1, 2, 3]), ValueError, "broadcast"),
        (lambda: condensed_index(4, 1.0, 2), TypeError, "integers"),
        (lambda: condensed_pair(4, 6), ValueError, r"k must be in \[0, 6\)"),
        (lambda: condensed_pair(2**32 + 1, 0), ValueError, "int64"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
