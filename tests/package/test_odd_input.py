"""Arrays of any shape, type, layout and values get the reference's answer or a clear error."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import mathops

TYPES = ["?", "i1", "u2", ">i4", "i8", "f2", "f4", ">f4", "f8", ">f8", "g", "c16", "U2", "M8[s]"]
VALUES = [0, -0.0, 1, 2, 3, -1, 0.5, np.nan, np.inf, -np.inf]
many = settings(max_examples=200)


def unaligned(x):
    view = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    view[...] = x
    return view


LAYOUTS = [
    np.array,
    unaligned,
    lambda x: np.array(x, order="F"),
    lambda x: np.flip(np.flip(x).copy()) if x.ndim else x,
    lambda x: np.stack([x, x], axis=-1).astype(x.dtype)[..., 1],
    lambda x: np.broadcast_to(x[:1], x.shape) if x.ndim else x,
]
shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=9)
matrix_shapes = shapes | hnp.array_shapes(min_dims=2, max_dims=2, max_side=18)


@st.composite
def odd_arrays(draw, shape=matrix_shapes):
    """The arrays are read-only, and their values are drawn densely from a few."""
    dtype = np.dtype(draw(st.sampled_from(TYPES)))
    pool = VALUES[: draw(st.sampled_from([7, 10])) if dtype.kind in "fc" else 5]
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    values = np.asarray(rng.choice(pool, draw(shape)))
    values = values if dtype.kind in "fc" else values.astype(int)
    array = draw(st.sampled_from(LAYOUTS))(values.astype(dtype))
    array.flags.writeable = False
    return array


def is_real(*arrays):
    return all(x.dtype.kind in "biuf" for x in arrays)


def assert_refused(call, *names):
    with pytest.raises((TypeError, ValueError), match=rf"\b({'|'.join(names)})\b"):
        call()


def exact_norms(gaps, p):
    with np.errstate(all="ignore"):
        return reference.p_norm(gaps(), p).astype(float)


def assert_near(actual, expected):
    tolerance = {2: 1e-3, 4: 1e-5}.get(actual.dtype.itemsize, 1e-13)
    assert actual.shape == expected.shape
    assert_allclose(actual.astype(float), expected, rtol=tolerance)


@many
@given(odd_arrays(), st.sampled_from([1, 2, 3.5, np.inf]))
def test_distances(x, p):
    if not is_real(x) or x.ndim < 2:
        assert_refused(lambda: mathops.pdist(x, p), "X")
        assert_refused(lambda: mathops.cdist(x, x, p), "XA")
        return
    wide = x.astype(np.longdouble)
    matrix = exact_norms(lambda: wide[..., :, None, :] - wide[..., None, :, :], p)
    assert_near(mathops.cdist(x, x, p), matrix)
    assert_near(mathops.pdist(x, p), matrix[..., *np.triu_indices(x.shape[-2], 1)])
    expected = exact_norms(lambda: wide - wide[::-1], p)
    assert_near(mathops.rowdist(x, x[::-1], p), expected)
    expected = exact_norms(lambda: wide - wide[::-1] + 0.25, p)
    assert_near(mathops.pairwise_distance(x, x[::-1], p, 0.25), expected)


@many
@given(odd_arrays())
def test_neighbors(x):
    if not is_real(x) or x.ndim != 2:
        assert_refused(lambda: mathops.kneighbors(x, k=0), "XA")
        assert_refused(lambda: mathops.radius_neighbors(x, radius=1), "XA")
        return
    wide = x.astype(np.longdouble)
    matrix = exact_norms(lambda: wide[:, None] - wide, np.inf)
    found = mathops.kneighbors(x, x, k=len(x), metric="chebyshev")[1]
    order = np.argsort(matrix, axis=1, kind="stable")
    assert_array_equal(found, np.where(np.isnan(np.sort(matrix, axis=1)), len(x), order))
    graph = mathops.radius_neighbors(x, x, radius=2, metric="chebyshev")
    assert_array_equal(graph.indices, np.nonzero(matrix <= 2)[1])


@many
@given(odd_arrays(st.integers(1, 9).map(lambda n: (n, n))))
def test_squareform(x):
    vector = mathops.squareform(x, checks=False)
    upper = np.triu_indices(len(x), 1)
    assert_array_equal(vector, x[upper])
    assert_array_equal(mathops.squareform(vector).T[upper], x[upper])


@many
@given(st.data(), shapes, st.booleans())
def test_closeness(data, shape, equal_nan):
    a = data.draw(odd_arrays(st.just(shape)))
    b = data.draw(odd_arrays(st.sampled_from([shape, shape[1:], ()])))
    options = {"atol": 0.75, "equal_nan": equal_nan}
    if {a.dtype.kind, b.dtype.kind} & {"U", "M"}:
        assert_refused(lambda: mathops.allclose(a, b), "a", "b")
        return
    expected = np.isclose(a, b, **options)
    assert_array_equal(mathops.isclose(a, b, **options), expected)
    assert mathops.allclose(a, b, **options) == expected.all()
    assert mathops.mismatch(a, b, **options).count == np.count_nonzero(~expected)


@many
@given(odd_arrays())
def test_unique(x):
    values, inverse, counts = mathops.unique(x, return_inverse=True, return_counts=True)
    assert_array_equal(mathops.unique(x), values)
    assert_array_equal(values, np.unique(x))
    assert_array_equal(values[inverse], x)
    assert_array_equal(counts, np.bincount(inverse.ravel()))


@many
@given(st.data(), st.integers(0, 40))
def test_pairs(data, n):
    score, label = (data.draw(odd_arrays(st.just((n,)))) for _ in range(2))
    has_order = is_real(score) and label.dtype.kind in "biufmM"
    if not has_order or np.isnan(score).any() or np.isnan(label).any():
        assert_refused(lambda: mathops.positive_negative_pair(score, label), "score", "label")
        return
    is_above = label[:, None] > label
    relations = np.greater, np.less, np.equal
    expected = [(is_above & relation.outer(score, score)).sum() for relation in relations]
    assert mathops.positive_negative_pair(score, label) == mathops.PairCounts(*expected)
