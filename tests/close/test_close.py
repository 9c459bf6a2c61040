import itertools
import math
import tracemalloc
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from mathops import Mismatch, allclose, isclose, mismatch

FLOATS = ["f2", "f4", "f8"]
INTEGERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
SPECIAL = [0.0, -0.0, 1.0, inf, -inf, nan]


def check(a, b, expected=None, workers=None, **options):
    """Check that the three functions agree with `expected`, by default NumPy's answer."""
    if expected is None:
        expected = np.isclose(a, b, **options)
    assert_array_equal(isclose(a, b, workers=workers, **options), expected, strict=True)
    assert allclose(a, b, workers=workers, **options) is bool(expected.all())
    report = mismatch(a, b, workers=workers, **options)
    assert (report.count, report.size) == (np.count_nonzero(~expected), expected.size)


def near_bound(rng, b, dtype, rtol, atol):
    """Return values within a few units in the last place of the bound around `b`."""
    b = np.asarray(b, float)
    a = b + rng.choice([-1, 1], 600) * (atol + rtol * abs(b))
    return (a * (1 + rng.integers(-2, 3, 600) * float(np.finfo(dtype).eps))).astype(dtype)


def relayout(rng, x):
    """Return the same values in a random order of axes, stride, alignment and byte order."""
    order, steps = rng.permutation(x.ndim), rng.choice([1, 1, 1, 2, -1], x.ndim)
    dtype = x.dtype.newbyteorder() if rng.random() < 0.2 else x.dtype
    shape = [x.shape[axis] * abs(steps[axis]) for axis in order]
    memory = np.zeros(math.prod(shape) * x.itemsize + 1, np.uint8)
    base = np.ndarray(shape, dtype, memory, offset=int(rng.random() < 0.2))
    view = base.transpose(np.argsort(order))[(*[slice(None, None, s) for s in steps], ...)]
    view[...] = x
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("dtype", [*FLOATS, "g", "c8", "c16", "G", "i8", "u1"])
def test_one_mismatch_at_every_place(target, dtype):
    for size in [*range(1, 35), 63, 64, 65, 129, 1023, 1025, 2049, 4097, 8200]:
        b = np.full(size, 3, dtype)
        assert allclose(b, b)
        for at in {0, size // 2, size - 1}:
            a = b.copy()
            a[at] = 6
            check(a, b)
            assert mismatch(a, b) == Mismatch(1, size, (at,), 3, 1)


@pytest.mark.parametrize(("a_type", "b_type"), list(itertools.product(FLOATS, repeat=2)))
def test_the_boundary_is_numpys_in_every_mix_of_types(target, rng, a_type, b_type):
    for rtol_type, atol_type in itertools.product([float, np.float32, np.float64], repeat=2):
        for scale, rtol, atol in [(1, 0.7, 0.1), (100, 1e-3, 1e-8), (1e-6, 0.3, 1e-7)]:
            b = (scale * rng.standard_normal(600)).astype(b_type)
            options = {"rtol": rtol_type(rtol), "atol": atol_type(atol)}
            for other in b, float(b[0]) * 1.0001:
                a = near_bound(rng, other, a_type, rtol, atol)
                check(a, other, **options)
            check(float(a[0]) * 1.0001, near_bound(rng, a[0], b_type, rtol, atol), **options)


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("dtype", [*FLOATS, "g", "c8", "c16"])
def test_special_values(target, dtype, equal_nan):
    values = SPECIAL
    if np.dtype(dtype).kind == "c":
        values = [complex(x, y) for x in SPECIAL for y in SPECIAL]
    x = np.array(values, dtype)
    for rtol in 0.0, 0.1, -0.1, 3.0:
        check(x[:, None], x, rtol=rtol, equal_nan=equal_nan)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_special_values_amid_a_long_run_of_close_ones(target, dtype):
    for x, y in itertools.product(SPECIAL, repeat=2):
        a, b = np.ones((2, 300), dtype)
        a[150], b[150] = x, y
        check(a, b)
        check(a, b, equal_nan=True)


def test_every_half_is_read_exactly(target):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        wide = x.astype(float)
    assert allclose(x, wide, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [*FLOATS, "g", "c8", "c16"])
def test_nothing_overflows(target, dtype):
    big = np.full(20, np.finfo(dtype).max, dtype)
    if big.dtype.kind == "c":
        big.imag = big.real
    for rtol, right in [(0.0, False), (1.5, False), (2.0, True), (50.0, True)]:
        check(big, -big, np.full(20, right), rtol=rtol)
    assert mismatch(big, -big).max_rel == 2
    assert allclose(big, big * 0.5, rtol=1.01)


def test_python_numbers_beyond_float32():
    x = np.float32([3e38])
    assert not allclose(x, 1e300)
    assert not allclose(np.float32([inf]), 1e300)
    assert not allclose(x, -x, rtol=0.0, atol=5e38)
    assert allclose(x, -x, rtol=0.0, atol=7e38)
    assert mismatch(x, -x).max_abs == 2 * float(x[0])


@pytest.mark.parametrize("a_type", INTEGERS)
def test_integers_are_exact(target, a_type):
    def edges(dtype):
        if dtype == "?":
            return np.array([False, True])
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, 0, 1, high // 2, high // 2 + 2, high - 1, high], dtype)

    for b_type, atol in itertools.product(INTEGERS, [0.0, 1.0, 2.0**62, 2.0**63, 2.0**64]):
        a, b = edges(a_type), edges(b_type)
        expected = np.array([[abs(int(x) - int(y)) <= atol for y in b] for x in a])
        check(a[:, None], b, expected, rtol=0, atol=atol)
    assert not allclose(np.int64([2**60]), 2**60 + 1, rtol=0)


def test_random_layouts_types_and_broadcasts(rng, eager_threads):
    types = [*FLOATS, "f8", "f8", "c8", "c16", "g", "i8", "i2", "?"]
    shapes = [(), (0, 3), (3000,), (70, 45), (1500, 2), (2, 1500), (300, 2, 3), (2, 3, 2, 3, 5)]
    for trial in range(400):
        shape = shapes[trial % len(shapes)] if trial % 50 else (550, 530)

        def draw(dtype, scale, shape=shape):
            own = [n if rng.random() < 0.8 else 1 for n in shape][rng.random() < 0.2 :]
            x = rng.integers(0, 4, own) * scale
            if np.dtype(dtype).kind == "c":
                x = x + 1j * rng.integers(0, 3, own)
            return relayout(rng, np.asarray(x).astype(dtype))

        a, b = draw(rng.choice(types), 1), draw(rng.choice(types), 1)
        rtol = draw(rng.choice(FLOATS), 0.13) if rng.random() < 0.3 else 0.13
        atol = draw(rng.choice(["f8", "i4"]), 0.7) if rng.random() < 0.3 else 1.1
        check(a, b, rtol=rtol, atol=atol, workers=1 + trial % 3)


@pytest.mark.parametrize("workers", [1, 3])
def test_report_against_numpy(rng, eager_threads, workers):
    for shape in [(5,), (40, 50), (3, 400, 300)]:
        a, b = (relayout(rng, rng.integers(1, 9, shape).astype(float)) for _ in range(2))
        gap = abs(a - b)
        excess = gap - (1 + 0.5 * b)
        far = excess > 0
        report = mismatch(a, b, 0.5, 1, workers=workers)
        assert report.count == far.sum()
        assert report.worst_index == (
            np.unravel_index(excess.argmax(), shape) if far.any() else None
        )
        assert report.max_abs == gap[far].max(initial=0)
        assert_allclose(report.max_rel, (gap / b)[far].max(initial=0), rtol=1e-15)


def test_report_of_special_values():
    assert mismatch([1, 2], [1, 2]) == Mismatch(0, 2, None, 0, 0)
    assert mismatch([1e9 + 5, 2], [1e9, 1]) == Mismatch(1, 2, (1,), 1, 1)
    assert mismatch([9, 1], [0, inf]) == Mismatch(2, 2, (1,), inf, inf)
    report = mismatch([inf, nan, nan], [0, 1, 1])
    assert_equal([report.worst_index, report.max_abs, report.max_rel], [(1,), nan, nan])
    assert mismatch(1, 2).worst_index == ()
    assert str(mismatch([], [])) == "All 0 entries are close"
    assert "1 of 2 (50%)" in str(mismatch([1, 2], [1, 3]))


def test_masks():
    a = np.ma.array([[1.0, 50], [3, 9]], mask=[[0, 1], [0, 0]])
    result = isclose(a, [[1, 2], [3, 4]])
    assert result.tolist() == [[True, None], [True, False]]
    assert mismatch(a, [[1, 2], [3, 4]]) == Mismatch(1, 3, (1, 1), 5, 1.25)
    assert allclose([[1, 2], [3, 9]], a)
    assert allclose(np.ma.masked, 1.0)


@pytest.mark.parametrize("orders", ["CC", "FF", "CF"])
@pytest.mark.parametrize("shape", [(3, 5), (7, 10_001), (10_001, 7), (300, 301)])
def test_masked_entries_are_left_out_of_every_tile(eager_threads, rng, shape, orders):
    values, masks = rng.random((2, *shape)), rng.random((2, *shape)) < 0.3
    a, b = (
        np.ma.array(np.array(x, order=order), mask=np.array(mask, order=order))
        for x, mask, order in zip(values, masks, orders, strict=True)
    )
    atol = np.ma.array(np.full(shape[1], 0.2), mask=np.arange(shape[1]) == 2)
    for tolerance in 0.2, atol:
        joint = masks[0] | masks[1] | np.ma.getmask(tolerance)
        found = mismatch(a, b, 0, tolerance, workers=3)
        expected = mismatch(*values[:, ~joint], 0, 0.2)
        worst = tuple(np.argwhere(~joint)[expected.worst_index[0]])
        assert found == Mismatch(
            expected.count, expected.size, worst, expected.max_abs, expected.max_rel
        )
        assert_array_equal(isclose(a, b, 0, tolerance, workers=3).mask, joint)
    filled = np.where(masks[0], nan, values[0])
    assert allclose(a, filled, workers=3)
    assert not np.shares_memory(isclose(a, filled).mask, a.mask)
    a[-1, -1] = 9
    assert not allclose(a, filled, workers=3)


def test_long_timedeltas_beside_nat_are_never_rounded():
    spans = np.array([2**60, "NaT"], "m8[ns]")
    later = spans + np.timedelta64(1, "ns")
    assert isclose(spans, later).tolist() == [True, False]
    if np.finfo(np.longdouble).nmant >= 63:
        assert isclose(spans, later, 0, 0).tolist() == [False, False]
    else:
        with pytest.raises(ValueError, match="would not be exact"):
            isclose(spans, later, 0, 0)


def test_timedeltas_objects_and_subclasses():
    seconds = np.array([1, 2, "NaT"], "m8[s]")
    later = seconds + np.timedelta64(3, "ms")
    assert allclose(seconds, later, 0, np.timedelta64(3, "ms"), equal_nan=True)
    assert isclose(seconds, later, 0, np.timedelta64(2, "ms")).tolist() == [False] * 3
    assert allclose([Fraction(1, 3), 10**30], [1 / 3, 1e30])
    assert not allclose(np.array([2**60 + 1], object), [2**60], rtol=0)

    class Tagged(np.ndarray):
        pass

    assert type(isclose(np.ones(3).view(Tagged), 1)) is Tagged
    assert isclose(1, 1) is np.True_


def test_infinite_tolerance_warns_as_numpy_does_and_spares_infinities(recwarn):
    warnings.simplefilter("always")
    np.isclose(1.0, 1.0, atol=inf)  # only newer versions warn
    expected = [(warning.category, "not valid" in str(warning.message)) for warning in recwarn]
    recwarn.clear()
    assert isclose([5, inf, inf], [0, 0, inf], atol=inf).tolist() == [True, False, True]
    assert [(w.category, "not valid" in str(w.message)) for w in recwarn] == expected


@pytest.mark.parametrize("function", [allclose, isclose, mismatch])
@pytest.mark.parametrize(
    ("a", "options", "error", "message"),
    [
        ([1, 2, 3], {}, ValueError, r"broadcast.*a \(3,\), b \(2,\)"),
        ([1, 2], {"atol": [1, 2, 3]}, ValueError, r"atol \(3,\)"),
        (["x", "y"], {}, TypeError, "a must hold numbers"),
        ([None, 1], {}, TypeError, "a must hold numbers, got None"),
        (np.zeros(2, "M8[s]"), {}, TypeError, "a must hold numbers"),
        (np.zeros(2, "m8[s]"), {}, TypeError, "b cannot be compared with timedeltas"),
        ([[1], [1, 2]], {}, ValueError, "a cannot be read"),
        (1, {"rtol": 1j}, TypeError, "rtol must hold real numbers"),
        (np.ones(2), {"workers": 0}, ValueError, "workers"),
        (1, {"device": "abacus"}, ValueError, "device"),
    ],
)
def test_errors(function, a, options, error, message):
    with pytest.raises(error, match=message):
        function(a, np.ones(2), **options)


def test_huge_result_is_refused():
    column = np.zeros((10**7, 1), np.int8)
    with pytest.raises(MemoryError, match="allclose and mismatch"):
        isclose(column, column.T)


@pytest.mark.parametrize("function", [allclose, mismatch])
def test_scratch_is_under_a_megabyte(eager_threads, function):
    a, b = np.ones((1500, 1500), ">c8"), np.ones((1500, 1500), "f2").T
    tracemalloc.start()
    function(a, b, atol=np.zeros(1500), workers=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_a_mismatch_or_a_signal_ends_an_endless_comparison(interrupt):
    column = np.zeros((10**6, 1))
    assert not allclose(column + 1, column.T)
    interrupt(lambda: allclose(column, column.T))


def test_a_mismatch_is_true_if_anything_differs():
    assert mismatch([1.0, 2], [1, 3])
    assert not mismatch([1.0, 2], [1, 2])
    assert not mismatch([], [])
