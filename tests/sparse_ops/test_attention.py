"""The masked product and top-k, against a dense product and a stable sort."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from sparse_ops.test_sparse import FORMATS, PADDED, arrays_of, pattern_of, rows_of

from mathops.sparse import log_softmax, masked_matmul, softmax, topk


def build(form, kind, dense):
    return getattr(sp, f"{form}_{kind}")(dense, **({"blocksize": (3, 2)} if form == "bsr" else {}))


def shares_memory(a, b):
    return any(np.shares_memory(u, v) for u in arrays_of(a) for v in arrays_of(b))


def best(values, k, largest):
    """Return the rising places of the `k` values that stay."""
    keys = [(x != x, 0 if x != x else -x if largest else x) for x in values.tolist()]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return np.sort(np.array(order[:k], np.intp))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", [form for form in FORMATS if form not in PADDED])
def test_masked_matmul(form, kind, rng):
    stored = rng.random((9, 12)) < 0.4
    x, y = rng.integers(-1, 2, (9, 5)), rng.integers(-1, 2, (5, 12))
    mask = build(form, kind, stored * 2j)
    found = masked_matmul(x, y, mask)
    assert (type(found), found.dtype) == (type(mask), np.float64)
    assert pattern_of(found) == pattern_of(mask)
    assert_array_equal(found.toarray(), (x @ y) * stored)
    assert_array_equal(mask.toarray(), stored * 2j)
    assert not shares_memory(found, mask)
    for shape in (3, 2), (0, 2):
        nothing = build(form, kind, np.zeros(shape))
        assert masked_matmul(np.ones((shape[0], 4)), np.ones((4, 2)), nothing).shape == shape


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", PADDED)
@pytest.mark.parametrize("call", [log_softmax, partial(masked_matmul, np.eye(3), np.eye(3, 4))])
def test_formats_that_would_lose_a_result_of_zero(call, form, kind):
    dense = np.array([[0, 5.0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 7]])
    x = build(form, kind, dense)
    with pytest.raises(ValueError, match=rf"{form.upper()}.*tocsr\(\).*eliminate_zeros\(\)"):
        call(x)
    cured = x.tocsr()
    cured.eliminate_zeros()
    assert_array_equal(softmax(call(cured)).toarray(), dense != 0)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
class TestFormats:
    @pytest.mark.parametrize("axis", [0, -1])
    def test_topk(self, form, kind, axis, rng):
        dense = rng.integers(-2, 3, (9, 12), np.int16)
        x = build(form, kind, dense)
        for k, largest in [(0, True), (1, False), (3, True), (6, False), (10**30, True)]:
            right = np.zeros_like(dense)
            for lane, out in zip(*[a.T if axis == 0 else a for a in (dense, right)], strict=True):
                kept = np.flatnonzero(lane)[best(lane[lane != 0], k, largest)]
                out[kept] = lane[kept]
            found = topk(x, k, axis, largest=largest)
            assert type(found) is type(x)
            assert_array_equal(found.toarray(), right, strict=True)
            assert form in ("bsr", "dia") or found.nnz == np.count_nonzero(right)
            assert not shares_memory(found, x)
        assert_array_equal(x.toarray(), dense)

    def test_no_entries(self, form, kind):
        for shape in (3, 2), (0, 2):
            x = build(form, kind, np.zeros(shape))
            assert topk(x, 1).nnz == topk(x, 1, 0).nnz == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.longdouble])
def test_products_of_every_width(dtype, target, rng):
    mask = sp.random_array((30, 70), density=0.6, format="coo", rng=rng)
    for width in [0, 1, 3, 7, 8, 9, 16, 17, 33, 255, 256, 257, 5000]:
        x, y = rng.random((30, width)).astype(dtype), rng.random((width, 70)).astype(dtype)
        found = masked_matmul(x, y, mask)
        right = (x[mask.row].astype("g") * y.T[mask.col]).sum(axis=1)
        assert found.dtype == dtype
        assert_allclose(found.data, right, rtol=4 * np.finfo(dtype).eps)


def test_products_have_the_same_bits_in_any_layout(eager_threads, rng):
    x, y = rng.standard_normal((900, 21), "f4"), rng.standard_normal((21, 800), "f4")
    stored = (rng.random((900, 800)) < 0.1) & (rng.random((900, 1)) < 0.3)
    for mask in sp.csr_array(stored), sp.csr_array(np.eye(900, 800, 700) + np.eye(900, 800, -870)):
        right = masked_matmul(x, y, mask, workers=1)
        assert_allclose(right.data, (x @ y)[mask.nonzero()], atol=1e-4)
        for left, other, form in [
            (np.asfortranarray(x), np.asfortranarray(y), "csc"),
            (x[::-1].copy()[::-1], y.repeat(2, axis=0)[::2], "coo"),
            (x.astype(">f4"), pd.DataFrame(y), "csr"),
        ]:
            found = masked_matmul(left, other, mask.asformat(form), workers=3)
            assert_array_equal(found.toarray(), right.toarray(), strict=True)


def test_stored_zeros_duplicates_and_order():
    mask = sp.coo_array(([0, 1, -1, 5], ([1, 0, 0, 0], [0, 1, 1, 0])))
    x, y = np.float16([[1], [2]]), np.float16([[3, inf]])
    found = masked_matmul(x, y, mask)
    assert_array_equal(found.toarray(), np.float32([[3, inf], [6, 0]]), strict=True)
    shuffled = sp.coo_array(([7.0, 7, 0, 7, -1], ([0, 0, 1, 0, 1], [2, 0, 1, 1, 0])))
    found = topk(shuffled, 1)
    assert (found.data.tolist(), found.col.tolist()) == ([7, 0], [0, 1])


@pytest.mark.parametrize("dtype", [*"?bBiqQefdg"])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_of_every_type(dtype, largest, target, rng):
    dtype = np.dtype(dtype)
    choices = [False, True]
    if dtype.kind == "f":
        choices = [nan, -inf, -1, -0.0, 0, 1, 1 + np.finfo(dtype).eps, inf]
    elif dtype.kind != "b":
        info = np.iinfo(dtype)
        choices = [info.min, info.min + 1, 1, info.max - 1, info.max]
    lengths = np.arange(40)
    values = rng.choice(np.array(choices, dtype), lengths.sum())
    x = rows_of(np.ones(len(values)), lengths)
    x.data = values
    for k in 1, 2, 8, 9, 30:
        kept = [best(row, k, largest) for row in np.split(values, x.indptr[1:-1])]
        found = topk(x, k, largest=largest)
        assert_array_equal(found.indices, np.concatenate(kept))
        assert_array_equal(
            found.data, values[np.concatenate(kept) + x.indptr[:-1].repeat(lengths.clip(max=k))]
        )


@pytest.mark.parametrize("k", [3, 10_000, 100_000])
def test_topk_of_rows_that_threads_share(k, rng):
    lengths = [5, 0, 32_768, 32_769, 150_000, 0]
    x = rows_of(rng.integers(0, 1000, sum(lengths)) / 2, lengths)
    rows = np.split(x.data, x.indptr[1:-1])
    right = np.concatenate([np.sort(np.argsort(-row, kind="stable")[:k]) for row in rows])
    assert_array_equal(topk(x, k, workers=3).indices, right)
    assert_array_equal(topk(x.tocsc(), k, workers=1).tocsr().indices, right)


def test_scratch_follows_the_entries():
    size = 2**40
    mask = sp.coo_array(([1.0, 2, 3], ([5, 5, size - 1], [size - 2, 0, 0])), shape=(size, size))
    x = np.broadcast_to(np.int8([1, 2, 3]), (size, 3))
    tracemalloc.start()
    products, top = masked_matmul(x, x.T, mask), topk(mask, 1, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (products.data.tolist(), top.data.tolist(), peak < 10**5) == ([14] * 3, [1, 3], True)


EYE = sp.eye_array(2, format="csr")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: masked_matmul(np.eye(2), np.eye(2), np.eye(2)), TypeError, "mask must be a scipy"),
        (lambda: masked_matmul(EYE, np.eye(2), EYE), TypeError, "x must be dense"),
        (lambda: masked_matmul(np.eye(2), 1j * np.eye(2), EYE), TypeError, "y must hold real"),
        (lambda: masked_matmul(np.eye(2, 3), np.eye(2, 3), EYE), ValueError, "pass y.T"),
        (
            lambda: masked_matmul(np.eye(2), np.eye(2, 3), EYE),
            ValueError,
            r"shape of x @ y, \(2, 3",
        ),
        (
            lambda: masked_matmul([[1]], [[1]], EYE, device="cuda"),
            ValueError,
            "masked_matmul has no GPU",
        ),
        (lambda: topk(EYE, 1, device="cuda"), ValueError, "topk has no GPU"),
        (lambda: topk(np.eye(2), 1), TypeError, "x must be a scipy"),
        (lambda: topk(1j * EYE, 1), TypeError, "x must hold real"),
        (lambda: topk(sp.coo_array([1, 2]), 1), ValueError, "2-dimensional"),
        (lambda: topk(EYE, -1), ValueError, "k must not be negative"),
        (lambda: topk(EYE, 1.0), TypeError, "k must be an integer"),
        (lambda: topk(EYE, 1, 2), np.exceptions.AxisError, "axis 2"),
        (lambda: topk(EYE, 1, workers=0), ValueError, "workers"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
