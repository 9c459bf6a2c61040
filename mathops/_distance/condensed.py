"""The condensed form: conversion to and from a square matrix, and its index arithmetic."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mathops._base.memory import allocate_result
from mathops._base.reader import as_array, as_real_array
from mathops._base.threads import thread_count
from mathops._base.validation import as_integer
from mathops._distance.cpu.squareform import (
    copy_triangle,
    has_symmetric_bytes,
    pairs_at_positions,
    positions_of_pairs,
)

LARGEST_SET = 2**32  # the most points whose pairs can be counted in an int64
NANOSECONDS_PER_BYTE, NANOSECONDS_PER_INDEX = 0.2, 3
SYMMETRY_TILE = 256


def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> NDArray[Any]:
    """Convert a condensed distance vector to a square matrix, or the reverse.

    Parameters
    ----------
    X : array_like
        A condensed vector of length ``n * (n - 1) // 2``, or a matrix of shape ``(n, n)``.
        If `force` is given, `X` may also have leading batch axes.
    force : {"no", "tomatrix", "tovector"}, optional
        The direction of the conversion. By default, a 1-D array becomes a matrix and a 2-D
        array becomes a vector.
    checks : bool, optional
        Whether to check that a matrix is symmetric and has a zero diagonal. In this check,
        NaN equals NaN. If False, only the upper triangle is read. The default is True.

    Returns
    -------
    ndarray
        The square matrix or the condensed vector, with the same dtype as `X`.

    See Also
    --------
    condensed_index : The position of one pair of rows in the condensed vector.

    Examples
    --------
    >>> from mathops import squareform
    >>> squareform([1, 2, 3])
    array([[0, 1, 2],
           [1, 0, 3],
           [2, 3, 0]])
    >>> squareform(squareform([1, 2, 3]))
    array([1, 2, 3])
    """
    values = as_array(X, "X")
    direction = force.lower() if isinstance(force, str) else force
    if direction not in ("no", "tomatrix", "tovector"):
        raise ValueError(f"force must be 'no', 'tomatrix' or 'tovector', got {force!r}")
    if direction == "no":
        if values.ndim not in (1, 2):
            raise ValueError(
                f"X must be a vector or a matrix, got shape {values.shape}; "
                "for a batch, pass force='tomatrix' or force='tovector'"
            )
        direction = "tomatrix" if values.ndim == 1 else "tovector"
    return _to_matrix(values) if direction == "tomatrix" else _to_vector(values, checks)


def _to_matrix(vector: NDArray[Any]) -> NDArray[Any]:
    length = vector.shape[-1] if vector.ndim else -1
    n = (math.isqrt(max(8 * length + 1, 0)) + 1) // 2
    if n * (n - 1) // 2 != length:
        raise ValueError(
            f"X must be a condensed vector, of length n * (n - 1) // 2 for some n; "
            f"got shape {vector.shape}"
        )
    advice = "keep the condensed form, and read it with condensed_index"
    square = allocate_result((*vector.shape[:-1], n, n), vector.dtype, advice)
    if vector.dtype.hasobject:
        i, j = np.triu_indices(n, 1)
        square[...] = np.zeros((), vector.dtype)
        square[..., i, j] = square[..., j, i] = vector
    else:
        _copy(_contiguous(vector), square, expands=True)
    return square


def _to_vector(square: NDArray[Any], checks: bool) -> NDArray[Any]:
    if square.ndim < 2 or square.shape[-1] != square.shape[-2]:
        raise ValueError(f"X must be a square matrix, got shape {square.shape}")
    n, square = square.shape[-1], _contiguous(square)
    if checks:
        _check_distance_matrix(square)
    if square.dtype.hasobject:
        i, j = np.triu_indices(n, 1)
        return square[..., i, j]
    vector = np.empty((*square.shape[:-2], n * (n - 1) // 2), square.dtype)
    _copy(vector, square, expands=False)
    return vector


def _contiguous(array: NDArray[Any]) -> NDArray[Any]:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def _copy(vector: NDArray[Any], square: NDArray[Any], expands: bool) -> None:
    copy_triangle(vector, square, expands, thread_count(None, square.nbytes * NANOSECONDS_PER_BYTE))


def _check_distance_matrix(square: NDArray[Any]) -> None:
    threads = thread_count(None, square.nbytes * NANOSECONDS_PER_BYTE)
    if square.dtype.hasobject or not has_symmetric_bytes(square, threads):
        _check_symmetric_values(square)
    if (square.diagonal(axis1=-2, axis2=-1) != np.zeros((), square.dtype)).any():
        raise ValueError("the diagonal of X must be zero; pass checks=False to ignore it")


def _check_symmetric_values(square: NDArray[Any]) -> None:
    """Compare by value, since 0.0 and -0.0 have different bytes, and two NaNs may too."""
    for i in range(0, square.shape[-1], SYMMETRY_TILE):
        for j in range(0, i + 1, SYMMETRY_TILE):
            rows, columns = slice(i, i + SYMMETRY_TILE), slice(j, j + SYMMETRY_TILE)
            lower, upper = square[..., rows, columns], square[..., columns, rows].mT
            differs = lower != upper
            if differs.any() and (differs & ((lower == lower) | (upper == upper))).any():
                raise ValueError("X must be symmetric; pass checks=False to use its upper triangle")


def condensed_index(n: int, i: ArrayLike, j: ArrayLike) -> NDArray[np.int64]:
    """Find the position of a pair of rows in a condensed distance vector.

    Parameters
    ----------
    n : int
        The number of points that the distances were computed from.
    i, j : array_like of int
        The row numbers of each pair, in ``[0, n)``. The two rows may come in either order,
        but must differ. `i` and `j` broadcast against each other.

    Returns
    -------
    ndarray of int64
        The position of each pair. It is a scalar if `i` and `j` are.

    See Also
    --------
    condensed_pair : The inverse of this function.

    Notes
    -----
    For :math:`i < j` the position is :math:`n i - i (i + 1) / 2 + j - i - 1`. The result is
    exact for every vector whose length fits in an int64.

    Examples
    --------
    >>> from mathops import condensed_index
    >>> condensed_index(4, [0, 3], [1, 1])
    array([0, 4])
    """
    n = _read_count(n)
    first, second = _read_indices(i, "i"), _read_indices(j, "j")
    try:
        shape = np.broadcast_shapes(first.shape, second.shape)
    except ValueError:
        raise ValueError(
            f"i and j do not broadcast: the shapes are {first.shape} and {second.shape}"
        ) from None
    rows, others = (_as_vector(np.broadcast_to(side, shape)) for side in (first, second))
    threads = thread_count(None, len(rows) * NANOSECONDS_PER_INDEX)
    positions = positions_of_pairs(n, rows, others, threads)
    if positions is None or not positions.size:
        _check_range(first, "i", n)
        _check_range(second, "j", n)
    if positions is None:
        raise ValueError("i and j must differ: a condensed vector does not hold the diagonal")
    return positions.reshape(shape)[()]


def condensed_pair(n: int, k: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Find the pair of rows at a position in a condensed distance vector.

    Parameters
    ----------
    n : int
        The number of points that the distances were computed from.
    k : array_like of int
        Positions in the condensed vector, in ``[0, n * (n - 1) // 2)``.

    Returns
    -------
    i : ndarray of int64
        The smaller row number of each pair. It is a scalar if `k` is.
    j : ndarray of int64
        The larger row number of each pair.

    See Also
    --------
    condensed_index : The inverse of this function.

    Examples
    --------
    >>> from mathops import condensed_pair, pdist
    >>> closest = pdist([[0], [9], [4], [8]]).argmin()
    >>> [int(row) for row in condensed_pair(4, closest)]
    [1, 3]
    """
    n = _read_count(n)
    positions = _read_indices(k, "k")
    threads = thread_count(None, positions.size * NANOSECONDS_PER_INDEX)
    if (pairs := pairs_at_positions(n, _as_vector(positions), threads)) is None:
        _check_range(positions, "k", n * (n - 1) // 2)
    assert pairs is not None
    return pairs[0].reshape(positions.shape)[()], pairs[1].reshape(positions.shape)[()]


def _read_count(n: int) -> int:
    count = as_integer(n, "n")
    if not 0 <= count <= LARGEST_SET:
        raise ValueError(f"n must be between 0 and 2**32, for its pairs to fit an int64; got {n}")
    return count


def _read_indices(values: ArrayLike, name: str) -> NDArray[Any]:
    indices = as_real_array(values, name)
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers that fit an int64, got type {indices.dtype}")
    return indices


def _as_vector(indices: NDArray[Any]) -> NDArray[np.int64]:
    """A uint64 beyond the range of int64 becomes negative, so it is still out of range."""
    return np.require(indices.reshape(-1), np.int64, "A")


def _check_range(indices: NDArray[Any], name: str, stop: int) -> None:
    for extreme in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not 0 <= extreme < stop:
            raise ValueError(f"{name} must be in [0, {stop}), got {extreme}")
