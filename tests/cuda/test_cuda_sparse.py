"""Sparse activations on the GPU path, against SciPy's dense functions."""

import importlib
import sys
import types

import numpy as np
import pytest
import scipy.sparse as sp
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from sparse_ops.test_sparse import (
    EVERY,
    FORMATS,
    RECTIFIERS,
    SOFTMAXES,
    assert_softmax_close,
    rows_of,
    softmax_by_lane,
)

from mathops import sparse


@pytest.fixture
def resident(cupy, simulated, monkeypatch):
    """Return a function that puts a CSR or CSC matrix on the GPU, valid or not."""
    if simulated:
        module = types.ModuleType("cupyx.scipy.sparse")
        module.csr_matrix = lambda x: types.SimpleNamespace(format="csr", shape=x.shape)
        module.csc_matrix = lambda x: types.SimpleNamespace(format="csc", shape=x.shape)
        module.issparse = lambda x: isinstance(x, types.SimpleNamespace)
        monkeypatch.setitem(sys.modules, module.__name__, module)
    module = importlib.import_module("cupyx.scipy.sparse")

    def convert(x):
        result = getattr(module, f"{x.format}_matrix")(type(x)(x.shape))
        result.data, result.indices, result.indptr = map(cupy.asarray, arrays_of(x))
        return result

    return convert


def arrays_of(x):
    return x.data, x.indices, x.indptr


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", RECTIFIERS)
def test_rectifiers(function, dtype):
    values = dtype([-inf, -7, -0.0, 0, 1e-45, 3, 6, 7, inf, nan, -2])
    found = function(rows_of(values, [4, 0, 7]), device="cuda")
    assert_array_equal(found.data, RECTIFIERS[function](values), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", SOFTMAXES)
def test_short_and_long_rows(rng, simulated, function, dtype):
    long = 43 if simulated else 100_003
    for lengths in [0, 1, 2, 3, 0, 5], [9, 21, 8], [1, long, 0, 2, *[0] * (long // 3), long // 2]:
        values = rng.uniform(-4, 4, sum(lengths)).astype(dtype) + 900
        found = function(rows_of(values, lengths), device="cuda")
        rows = np.repeat(np.arange(len(lengths)), lengths)
        assert_softmax_close(function, found.data, softmax_by_lane(function, values, rows))


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("function", SOFTMAXES)
def test_non_finite_rows(simulated, function, is_long):
    length = 2 if not is_long else 20 if simulated else 20_000
    values = np.full((5, length), -inf)
    values[1:, -1] = 1, inf, nan, 3
    values[4, 0] = 3
    lengths = [length] * 5 + [0] * (3 * length)
    found = function(rows_of(values.ravel(), lengths), device="cuda")
    expected = softmax_by_lane(function, values.ravel(), np.arange(5).repeat(length))
    assert_softmax_close(function, found.data, expected)


@pytest.mark.parametrize("form", [sp.bsr_array, sp.dia_array])
def test_log_softmax_refuses_formats_that_pad(form):
    with pytest.raises(ValueError, match="tocsr"):
        sparse.log_softmax(form(np.eye(2)), device="cuda")


def test_log_softmax_keeps_a_tiny_result():
    found = sparse.log_softmax(sp.csr_array([[1.0, 101.0]]), device="cuda")
    assert_allclose(found.data, [-100, -np.exp(-100)], rtol=1e-14)


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_and_axis(rng, form):
    x = sp.coo_array(rng.integers(0, 3, (4, 5))).asformat(form)
    for axis in 0, 1:
        found = sparse.softmax(x, axis, device="cuda")
        assert type(found) is type(x)
        assert_allclose(found.toarray(), sparse.softmax(x, axis).toarray(), rtol=1e-14, strict=True)


@pytest.mark.parametrize("function", EVERY)
def test_nothing_stored(function, resident):
    x = sp.csr_array((3, 4))
    assert function(x, device="cuda").nnz == 0
    assert len(function(resident(x)).data) == 0


@pytest.mark.parametrize("dtype", [np.float32, bool])
@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("indices", [[0, 1, 2, 0, 2, 9], [2, 0, 2, 1, 1, 9]])
def test_resident(cupy, resident, kind, indices, dtype):
    x = kind((3, 3))
    x.data, x.indices = np.array([5, 1, -7, 2, 1, 9], dtype), np.int32(indices)
    x.indptr = np.int32([0, 3, 3, 5])
    on_gpu = resident(x)
    for function, options in (sparse.relu, {}), (sparse.softmax, {}), (sparse.softmax, {"axis": 0}):
        found, expected = function(on_gpu, **options), function(x, **options)
        assert type(found) is type(on_gpu)
        for actual, wanted in zip(arrays_of(found), arrays_of(expected), strict=True):
            assert_allclose(cupy.asnumpy(actual), wanted, rtol=1e-6, strict=True)
            actual[...] = 0
    for kept, given in zip(arrays_of(on_gpu), arrays_of(x), strict=True):
        assert_array_equal(cupy.asnumpy(kept), given)


@pytest.mark.parametrize(
    ("indices", "indptr", "message"),
    [
        ([0, 3], [0, 1, 2], "out of range"),
        ([-1, 0], [0, 1, 2], "out of range"),
        ([0, 1], [0, 2, 1], "not monotone"),
        ([0, 1], [0, 1, 10**6], "past the end"),
        ([0, 1], [1, 1, 2], "start at 0"),
        ([0, 1], [0, 2], "3 entries"),
    ],
)
def test_corrupt_resident(resident, indices, indptr, message):
    x = sp.csr_array((2, 3))
    x.data, x.indices, x.indptr = np.ones(2), np.int32(indices), np.int32(indptr)
    with pytest.raises(ValueError, match=message):
        sparse.softmax(resident(x))


def test_what_the_gpu_path_lacks(cupy):
    with pytest.raises(TypeError, match="for dense input"):
        sparse.relu(cupy.asarray([1.0]))
    with pytest.raises(TypeError, match="not supported on a GPU"):
        sparse.relu(sp.eye_array(2, dtype=np.longdouble), device="cuda")


@pytest.mark.parametrize("axis", [0, 1])
def test_large(real_gpu, rng, axis):
    lengths = np.minimum(rng.zipf(1.8, 300_000), 200_000)
    x = rows_of(np.float32(rng.uniform(-4, 4, lengths.sum())), lengths)
    found = sparse.softmax(x, axis, device="cuda")
    assert_softmax_close(sparse.softmax, found.data, sparse.softmax(x.astype(float), axis).data)
