"""The shared reader of sparse input."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mathops import sparse
from mathops._sparse_input.read import read_compressed, read_coordinates, read_rows

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]
READERS = [
    lambda x: read_rows(x, "x", None),
    lambda x: read_coordinates(x, "x", None),
    sparse.relu,
    lambda x: sparse.softmax(x, 0),
    lambda x: sparse.softmax(x, 1),
]
DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [3, 4, 0, 5], [0, 0, 6, 0]])


def example(form):
    return (
        sp.bsr_array(DENSE, blocksize=(2, 2))
        if form == "bsr"
        else sp.coo_array(DENSE).asformat(form)
    )


def assert_reads_as(x, dense):
    rows = read_rows(x, "x", None)
    assert_array_equal(rows.dense_rows(0, rows.shape[0]), dense.reshape(rows.shape), strict=True)
    assert rows.indptr.dtype == np.int64
    assert len(rows.data) == len(rows.indices) == rows.indptr[-1]
    for row in np.split(rows.indices, rows.indptr[1:-1]):
        assert (np.diff(row) > 0).all()
    data, coords, shape = read_coordinates(x, "x", None)
    found = np.zeros(shape, data.dtype)
    found[coords] = data
    assert_array_equal(found, dense, strict=True)
    assert (np.diff(np.ravel_multi_index(coords, shape)) > 0).all()


def assert_refused(x):
    for read in READERS:
        with pytest.raises(ValueError, match="x is a corrupt sparse matrix"):
            read(x)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.longdouble, np.complex128])
def test_every_format_and_type(form, dtype):
    assert_reads_as(example(form).astype(dtype), DENSE.astype(dtype))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 2)])
def test_nothing_stored(form, shape):
    x = getattr(sp, f"{form}_array")(shape)
    assert read_rows(x, "x", None).indptr.tolist() == [0] * (shape[0] + 1)
    assert len(read_coordinates(x, "x", None).data) == 0


@given(
    shape=st.lists(st.integers(1, 7), min_size=1, max_size=4),
    size=st.integers(0, 300),
    dtype=st.sampled_from([bool, np.int16, np.float64]),
    seed=st.integers(0, 2**32),
)
def test_duplicates_in_any_order(shape, size, dtype, seed):
    rng = np.random.default_rng(seed)
    coords = tuple(rng.integers(0, length, size) for length in shape)
    data = rng.integers(-9, 9, size).astype(dtype)
    dense = np.zeros(shape, dtype)
    np.add.at(dense, coords, data)
    assert_reads_as(sp.coo_array((data, coords), shape=shape), dense)
    if len(shape) == 2:
        order = np.argsort(coords[0], kind="stable")
        indptr = np.searchsorted(coords[0][order], np.arange(shape[0] + 1))
        x = sp.csr_array((data[order], coords[1][order], indptr), shape=shape)
        assert_reads_as(x, dense)
        assert_reads_as(x.T, dense.T)


def unaligned(array):
    view = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize(
    "disguise",
    [
        unaligned,
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: array.astype(array.dtype.newbyteorder()),
        lambda array: np.broadcast_to(array, array.shape),
        lambda array: array.astype(np.int8) if array.dtype.kind == "i" else array,
    ],
    ids=["unaligned", "strided", "swapped", "read-only", "int8"],
)
def test_any_layout(form, disguise):
    x = example(form)
    for name in {"data", "indices", "indptr", "offsets"} & set(vars(x)):
        setattr(x, name, disguise(getattr(x, name)))
    if form == "coo":
        x.coords = tuple(map(disguise, x.coords))
    assert_reads_as(x, DENSE)
    assert_array_equal(sparse.softmax(x, 0).toarray(), sparse.softmax(example(form), 0).toarray())


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_float16(form):
    x = example(form)
    x.data = x.data.astype(np.float16)
    assert_reads_as(x, DENSE.astype(np.float16))


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
def test_spare_room_and_mixed_widths(form):
    x = example(form)
    x.data = np.concatenate([x.data, x.data])
    x.indices = np.concatenate([x.indices, [-1]]).astype(np.int64)
    assert_reads_as(x, DENSE)
    result = sparse.relu(x)
    result.check_format()
    assert_array_equal(result.toarray(), DENSE)


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("indices", lambda a: a - 1),
        ("indices", lambda a: a + 1),
        ("indices", lambda a: a.astype(np.int64) + 2**32),
        ("indices", lambda a: a.astype(np.uint64) + np.uint64(2**63)),
        ("indices", lambda a: a[:-1]),
        ("indices", lambda a: a.astype(float)),
        ("indptr", lambda a: a[:-1]),
        ("indptr", lambda a: a + 1),
        ("indptr", lambda a: a * 2),
        ("indptr", lambda a: -a),
        ("indptr", lambda a: np.concatenate([a[:-1], [0]], dtype=a.dtype)),
        ("indptr", lambda a: a[:, None]),
        ("data", lambda a: a[:-1]),
        ("data", lambda a: a[None]),
    ],
)
def test_corrupt_compressed(form, name, spoil):
    x = example(form)
    setattr(x, name, spoil(getattr(x, name)))
    assert_refused(x)


@pytest.mark.parametrize(
    ("form", "name", "spoil"),
    [
        ("coo", "coords", lambda c: (c[0] - 1, c[1])),
        ("coo", "coords", lambda c: (c[0], c[1] + 1)),
        ("coo", "coords", lambda c: (c[0], c[1][:-1])),
        ("coo", "coords", lambda c: c[:1]),
        ("coo", "data", lambda a: a[:-1]),
        ("bsr", "data", lambda a: np.ones((len(a), 3, 2))),
        ("dia", "offsets", lambda a: a[:-1]),
        ("dia", "offsets", lambda a: a * 0),
        ("lil", "rows", lambda a: a[:-1]),
        ("lil", "rows", lambda a: a[::-1]),
        ("lil", "rows", lambda a: np.array([[0, 4], *a[1:]], object)),
        ("lil", "rows", lambda a: np.array([[-1, 2], *a[1:]], object)),
        ("lil", "rows", lambda a: np.array([None, *a[1:]], object)),
        ("dok", "_dict", lambda d: d | {(4, 0): 1.0}),
    ],
)
def test_corrupt_other_formats(form, name, spoil):
    x = example(form)
    setattr(x, name, spoil(getattr(x, name)))
    assert_refused(x)


def test_far_diagonals_are_empty():
    x = sp.dia_array((np.ones((3, 2)), [0, 1, -1]), shape=(2, 2))
    x.offsets = np.array([0, 2**32 + 1, -(2**63)])
    assert_reads_as(x, np.eye(2))


@pytest.mark.parametrize("at", [0, 1, 4095, 4096, 2**19 - 1, 2**19, 2**19 + 1, 2**19 + 4999])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_one_fault_at_the_edge_of_a_block(at, index_type, eager_threads):
    size, width = 2**19 + 5000, 8
    x = sp.csr_array(np.ones((size // width, width)))
    x.indices = x.indices.astype(index_type)
    assert np.shares_memory(read_compressed(x, "x", 3).data, x.data)
    x.indices[at] = x.indices[at ^ 1]
    assert len(read_compressed(x, "x", 3).data) == size - 1
    x.indices[at] = width
    with pytest.raises(ValueError, match="out of range"):
        read_compressed(x, "x", 3)


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "i8", "c8", "g", "c16"])
@pytest.mark.parametrize("form", ["csc", "coo"])
def test_long_rows_of_any_type_are_read_on_many_threads(eager_threads, rng, form, dtype):
    dense = (rng.integers(0, 9, (40, 90)) * (rng.random((40, 1)) < 0.8)).astype(dtype)
    dense[[0, -1]] = 0
    assert_reads_as(sp.coo_array(dense).asformat(form), dense)
