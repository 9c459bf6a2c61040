import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_equal

from mathops import Mismatch, allclose, isclose, mismatch

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def dense(x):
    return x.toarray() if sp.issparse(x) else x


def check(a, b, **options):
    assert allclose(a, b, **options) is np.allclose(dense(a), dense(b), **options)
    found, expected = mismatch(a, b, **options), mismatch(dense(a), dense(b), **options)
    assert_equal(dataclasses.astuple(found), dataclasses.astuple(expected))


def test_random_pairs_agree_with_dense(rng):
    for _ in range(150):
        shape = tuple(rng.integers(1, 7, 2))
        x = rng.choice([1, 2, 5, 1e-9, np.nan, np.inf], shape, p=[0.3, 0.3, 0.3, 0.06, 0.02, 0.02])
        x = np.where(rng.random(shape) < rng.choice([0, 0.3, 1]), x, 0).astype(
            rng.choice(["f4", "f8", "c16"])
        )
        y = np.where(rng.random(shape) < rng.choice([0, 0.2]), rng.integers(0, 3, shape), x)
        a = sp.coo_array(x).asformat(rng.choice(FORMATS))
        options = {"equal_nan": rng.random() < 0.5}
        options["atol"] = [1e-8, 1.5, rng.choice([0, 4], shape[1])][rng.integers(3)]
        others = [y, np.asfortranarray(y), y[0], np.stack([y, x]), 0, 1.0]
        others += [sp.coo_array(y).asformat(f) for f in (a.format, rng.choice(FORMATS))]
        others += [sp.csr_matrix(y[:1]), sp.coo_array(y[:, :1]), sp.coo_array(y[0])]
        for b in others[rng.integers(2) :: 2]:
            check(a, b, **options)
            check(b, a, **options)


@pytest.mark.parametrize("dtype", ["?", "f4", "f8", "c16"])
@pytest.mark.parametrize("density", [0, 0.01, 0.5])
def test_patterns_merged_by_several_threads(eager_threads, rng, density, dtype):
    x = (rng.integers(1, 3, (700, 900)) * (rng.random((700, 900)) < 0.6)).astype(dtype)
    y = rng.integers(1, 3, x.shape) * (rng.random(x.shape) < density)
    found = mismatch(sp.csr_array(x), sp.csc_array(y), workers=3)
    assert found.count == np.count_nonzero(x != y)
    assert_equal(dataclasses.astuple(found), dataclasses.astuple(mismatch(x, y)))


def test_same_pattern_with_other_values():
    a = sp.csr_array(np.float32([[1, 0], [0, 2]]))
    assert allclose(a, a * (1 + 1e-6))
    assert not allclose(a, a * 2)


def test_duplicates_are_summed_on_a_copy():
    a = sp.csr_array(([1, 2, 4], [2, 0, 2], [0, 3]), shape=(1, 3))
    assert allclose(a, [[2, 0, 5]])
    assert a.indices.tolist() == [2, 0, 2]


def test_three_dimensions(rng):
    x, y = rng.integers(0, 2, (2, 3, 4, 5))
    check(sp.coo_array(x), sp.coo_array(y))
    check(sp.coo_array(x), y)


@pytest.mark.parametrize("length", [10**9, 2**40])
def test_huge_shapes_are_not_densified(length):
    a = sp.coo_array(([1.0, 2.0], ([0, length - 1], [0, 7])), shape=(length, length))
    b = sp.coo_array(([1.0, 5.0], ([0, 3], [0, length - 1])), shape=a.shape)
    assert allclose(a, a)
    assert mismatch(a, b) == Mismatch(2, length**2, (3, length - 1), 5, np.inf)
    assert mismatch(a, 2) == Mismatch(length**2 - 1, length**2, (0, 1), 2, 1)


def test_errors():
    a = sp.csr_array(np.eye(3))
    with pytest.raises(TypeError, match="dense result for the sparse b"):
        isclose(1, a)
    with pytest.raises(ValueError, match="broadcast"):
        allclose(a, sp.csr_array(np.eye(2)))
    with pytest.raises(TypeError, match="atol must be dense"):
        allclose(a, a, atol=a)
    corrupt = a.copy()
    corrupt.indices[1] = 3
    for function in allclose, mismatch:
        with pytest.raises(ValueError, match="b is a corrupt sparse matrix"):
            function(a, corrupt)
