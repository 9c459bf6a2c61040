import itertools
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from mathops import unique
from mathops._grouping import choose, key_rows

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "M8[s]", "m8[D]"]
TYPES = [*NUMBERS, "c8", "c16", "S3", "S21", "U1", "U9", "g"]
FLAGS = list(itertools.product([False, True], repeat=3))


def draw(rng, dtype, shape, distinct):
    """Draw from a pool of values that span the type, with its special values."""
    dtype = np.dtype(dtype)
    if dtype.kind in "SU":
        letters = "\0ab~" if dtype.kind == "S" else "\0aé\U0010ffff"
        length = dtype.itemsize // np.dtype(dtype.kind + "1").itemsize
        codes = rng.choice([ord(c) for c in letters], (distinct, length))
        pool = codes.astype("u1" if dtype.kind == "S" else "u4").view(dtype).ravel()
    elif dtype.kind in "fc":
        pool = (rng.standard_normal(distinct) * 10.0 ** rng.integers(-7, 4, distinct)).astype(dtype)
        special = [0.0, -0.0, inf, -inf, nan, -nan][: rng.choice([0, 4, 6])]
        pool = np.append(pool, np.array(special, dtype))
        if dtype.kind == "c":
            pool.imag = rng.choice(pool.real, len(pool))
    else:
        pool = np.frombuffer(rng.bytes(8 * distinct), np.int64)
        pool = np.append(pool, [0, -1, -(2**63), 2**63 - 1])
        pool = pool > 0 if dtype.kind == "b" else pool.astype(dtype)
    return rng.choice(pool, shape)


def reference(x, axis, equal_nan, is_sorted):
    """Return index, inverse and counts, from NumPy."""
    if axis is not None and x.ndim > 1:
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        rows = np.moveaxis(ranks, axis, 0).reshape(x.shape[axis], -1)
        if not equal_nan:
            apart = np.moveaxis(x != x, axis, 0).reshape(rows.shape).any(axis=1)
            rows = np.column_stack([rows, apart * np.arange(1, len(rows) + 1)])
        _, index, inverse, counts = np.unique(rows, True, True, True, axis=0)
    else:
        _, index, inverse, counts = np.unique(x.ravel(), True, True, True, equal_nan=equal_nan)
    inverse = inverse.ravel()
    if not is_sorted:
        index = np.unique(inverse, return_index=True)[1]
        order = np.argsort(index)
        index, inverse, counts = index[order], np.argsort(order)[inverse], counts[order]
    return index, inverse.reshape(x.shape if axis is None else -1), counts


def check(x, flags=(True, True, True), axis=None, equal_nan=True, is_sorted=True, **options):
    before = x.tobytes()
    found = unique(x, *flags, axis, equal_nan=equal_nan, sorted=is_sorted, **options)
    values, *extras = found if any(flags) else [found]
    expected = reference(x, axis, equal_nan, is_sorted)
    firsts = np.take(x, expected[0], axis)
    assert_array_equal(values, firsts, strict=True)
    if x.dtype.char not in "gG" and (flags[0] or x.ndim == 1):
        assert values.tobytes() == firsts.tobytes()  # the sign of a zero, the bits of a NaN
    for extra, right in zip(extras, itertools.compress(expected, flags), strict=True):
        assert_array_equal(extra, right.astype(options.get("index_dtype", np.intp)), strict=True)
    assert x.tobytes() == before
    assert not np.shares_memory(values, x)


def force(monkeypatch, name):
    """Send every vector to one algorithm, and fail if it declines."""

    def group(array, request):
        algorithm = getattr(choose, name)
        needs_sample = name not in ("by_one_sort", "by_runs")
        # A sample that happens to have no repeat overestimates, and the hash table would not try.
        sample = choose.draw_sample(array)
        sample = sample._replace(distinct=min(sample.distinct, len(array)))
        found = algorithm(array, request, *[sample] * needs_sample)
        assert found is not None
        return found

    monkeypatch.setattr("mathops._grouping.arrays.group", group)
    monkeypatch.setattr(choose, "KEYS_PER_DIRECT_SLOT", Fraction(1, 2**18))
    monkeypatch.setattr(choose, "KEYS_PER_HASHED_KEY", Fraction(1, 16))
    if name == "by_thinning":
        monkeypatch.setattr(choose, "LEAST_COMMON_SHARE", 0)
        monkeypatch.setattr(choose, "MOST_HASHED_KEYS", 0)
    monkeypatch.setattr(choose, "MOST_DIRECT_SLOTS", 2**18)


@pytest.mark.parametrize(
    "name",
    ["by_one_sort", "by_runs", "by_direct_table", "by_hash_table", "by_thinning", "by_buckets"],
)
def test_each_algorithm(monkeypatch, eager_threads, rng, name):
    force(monkeypatch, name)
    sizes = [1, 2, 17, 511, 513, 3000, 20_000]
    for trial, (dtype, flags) in enumerate(itertools.product(NUMBERS, FLAGS)):
        monkeypatch.setattr(choose, "SEED", trial * 0x9E3779B97F4A7C15 % 2**64)
        size = sizes[trial % len(sizes)]
        x = draw(rng, dtype, size, rng.choice([3, 100, size]))
        if name == "by_runs":
            x.sort()
            if trial % 3 == 0 and x[-1] == x[-1]:
                x = x[::-1]
        elif name == "by_direct_table" and x.itemsize > 2:
            x = (rng.integers(4096, 4500, size) * rng.choice([1, 4])).astype(dtype)
        options = {"index_dtype": rng.choice([np.int32, np.int64]), "workers": 1 + trial % 3}
        for is_sorted in True, False:
            check(x, flags, is_sorted=is_sorted, **options)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_direct_tables_are_merged_in_several_ranges(monkeypatch, eager_threads, rng, workers):
    """Many keys are seen by one thread only, and a whole range of slots stays empty."""
    force(monkeypatch, "by_direct_table")
    x = rng.integers(0, 20_000, 500_000) + np.arange(500_000) // 50
    x[x > 15_000] += 20_000
    for is_sorted, dtype in itertools.product([True, False], [np.int32, np.int64]):
        check(x, is_sorted=is_sorted, index_dtype=dtype, workers=workers)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_keys_on_each_target(target, rng, dtype):
    x = draw(rng, dtype, 20_001, 5000)
    check(x)
    check(x[::-2], (False, False, True))


@pytest.mark.parametrize("dtype", TYPES)
def test_random_shapes_and_options(monkeypatch, eager_threads, rng, dtype):
    shapes = [(), (0,), (1,), (700,), (2500,), (1, 4), (300, 2), (9, 70), (40, 2, 3), (600, 1)]
    for trial in range(50):
        monkeypatch.setattr(choose, "FEW", rng.choice([0, 8192]) + 8)
        x = np.asarray(draw(rng, dtype, shapes[trial % len(shapes)], rng.choice([1, 2, 500])))
        if rng.random() < 0.2:
            x = x.astype(x.dtype.newbyteorder())
        if x.ndim:
            x = [x, np.asfortranarray(x), x[::-1], np.broadcast_to(x[:1], x.shape)][rng.integers(4)]
        axis = rng.integers(-x.ndim, x.ndim) if x.ndim and rng.random() < 0.6 else None
        equal_nan, is_sorted = rng.random(2) < 0.6
        check(x, FLAGS[rng.integers(8)], axis, equal_nan, is_sorted, workers=1 + trial % 3)


PATTERNS = {
    "distinct": lambda rng, n: rng.standard_normal(n),
    "falling": lambda rng, n: np.arange(n)[::-1],
    "sorted but one": lambda rng, n: np.insert(np.arange(n) // 3, n // 2, 0),
    "evenly spaced": lambda rng, n: rng.integers(0, 900, n) * (2**40 + 2**20 + 1),
    "small range but one": lambda rng, n: np.insert(rng.integers(0, 9, n), n // 2, 2**62 + 1),
    "one heavy key": lambda rng, n: np.where(
        rng.random(n) < 0.9, 5, rng.integers(-(2**62), 2**62, n)
    ),
    "heavy top key": lambda rng, n: (
        ~(rng.integers(0, 2, n) * rng.integers(0, 2**63, n)).astype("u8")
    ),
    "one stray in a run": lambda rng, n: np.insert(np.ones(n), n // 2, 0),
    "top of the range": lambda rng, n: ~rng.integers(0, 50, n, "u8"),
    "near the sample's range": lambda rng, n: np.insert(rng.integers(0, 9, n) * 4, 77, [1, 900]),
    "zipf": lambda rng, n: rng.zipf(1.2, n),
    "every scale": lambda rng, n: rng.integers(0, 2**63, n) >> rng.integers(0, 63, n),
    "many labels": lambda rng, n: rng.integers(0, n // 5, n),
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("is_misled", [False, True])
def test_patterns(monkeypatch, rng, pattern, is_misled):
    if is_misled:
        sample = choose.Sample(np.zeros(512, np.uint64), came_sorted=True, distinct=1)
        monkeypatch.setattr(choose, "draw_sample", lambda array: sample)
    x = PATTERNS[pattern](rng, 100_000)
    check(x, workers=2)
    check(x, (False, False, True), workers=3)
    check(x, is_sorted=False, workers=1)


@pytest.mark.parametrize("pattern", ["one heavy key", "heavy top key", "zipf"])
def test_common_keys_are_not_sorted(monkeypatch, rng, pattern):
    sizes, by_buckets = [], choose.by_buckets
    monkeypatch.setattr(choose, "LEAST_COMMON_SHARE", 0.3)  # whatever the sample
    monkeypatch.setattr(
        choose, "by_buckets", lambda x, *r: sizes.append(len(x)) or by_buckets(x, *r)
    )
    check(PATTERNS[pattern](rng, 200_000), workers=2)
    assert sizes[0] < 120_000


@pytest.mark.parametrize("width", [3, 300])
def test_rows_that_tie_until_their_ends(rng, width):
    size = 120_000 if width == 3 else 9000
    x = np.repeat(rng.choice([-(2**63), 2**63 - 1], (size, 1)), width, axis=1)
    x[:, -1] = rng.integers(0, 2 * size, size)
    _, index, inverse, counts = np.unique(x[:, 0] // 2**32 * 2**20 + x[:, -1], True, True, True)
    found = unique(x, True, True, True, axis=0, workers=3)
    for ours, right in zip(found, (x[index], index, inverse, counts), strict=True):
        assert_array_equal(ours, right)


def test_rows_whose_hashes_collide(monkeypatch, rng):
    class Colliding(key_rows.Words):
        def hash(self, seed):
            return super().hash(seed) % (2 if seed == choose.SEED else 2**63)

    monkeypatch.setattr(key_rows, "Words", Colliding)
    check(rng.choice(rng.standard_normal(5), (200, 3)), axis=0)


@pytest.mark.parametrize("dtype", TYPES)
def test_values_of_short_vectors(rng, dtype):
    for size, equal_nan in itertools.product([1, 5, 128, 129, 1000], [True, False]):
        x = draw(rng, dtype, size, 9)
        for view in x, x[::-1], x[x == x], np.stack([x, x]).T:
            check(view, FLAGS[0], equal_nan=equal_nan)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_first_zero_of_a_short_vector_is_kept(dtype):
    assert np.signbit(unique(np.array([1, -0.0, 0.0], dtype))).tolist() == [True, False]
    assert np.signbit(unique(np.array([1, 0.0, -0.0], dtype))).tolist() == [False, False]


def test_slices_without_entries():
    found = unique(np.empty((3, 0)), True, True, True, axis=0)
    assert found[0].shape == (1, 0)
    assert [extra.tolist() for extra in found[1:]] == [[0], [0, 0, 0], [3]]
    assert unique(np.empty((3, 0), "U2"), axis=1).shape == (3, 0)


def test_booleans_with_other_bytes():
    assert unique(np.uint8([2, 0, 1]).view(bool), return_counts=True)[1].tolist() == [1, 2]


def test_rare_types_in_order_of_appearance():
    def appearing(x, **options):
        found = unique(x, True, True, True, sorted=False, index_dtype="i4", **options)
        assert {extra.dtype for extra in found[1:]} == {np.dtype("i4")}
        return [part.tolist() for part in found]

    extras = [[0, 1], [0, 1, 0], [2, 1]]
    assert appearing(np.array(["b", 1, "b"], object)) == [["b", 1], *extras]
    assert appearing(np.array(["b", "a", "b"], "T")) == [["b", "a"], *extras]
    assert appearing(np.array([(2, 1), (1, 3), (2, 1)], "i4,f4")) == [[(2, 1), (1, 3)], *extras]
    assert appearing(np.array([[2], [1], [2]], "g"), axis=0) == [[[2], [1]], *extras]
    assert appearing(np.ma.array([4, 5, 6], mask=[1, 0, 1])) == [[None, 5], *extras]


def test_masked_entries_are_one_last_value():
    x = np.ma.array(np.uint8([255, 7, 3, 255, 9]), mask=[0, 1, 0, 0, 1])
    values, counts = unique(x, return_counts=True)
    assert (values.tolist(), counts.tolist()) == ([3, 255, None], [1, 2, 2])


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        ([1], {"axis": 1}, np.exceptions.AxisError, "axis 1 is out of bounds"),
        ([1], {"axis": 0.5}, TypeError, "axis"),
        ([1], {"index_dtype": np.uint32}, ValueError, "index_dtype must be int32 or int64"),
        ([1], {"index_dtype": "wide"}, TypeError, "index_dtype must be int32 or int64"),
        (np.broadcast_to(0, 2**31), {"index_dtype": np.int32}, ValueError, "use int64"),
        (np.array([1, "a"], object), {}, TypeError, "cannot be compared"),
        (np.ones((2, 2), object), {"axis": 0}, TypeError, "not supported"),
        ([[1], [1, 2]], {}, ValueError, "ar cannot be read"),
        ([1], {"workers": 0}, ValueError, "workers"),
        ([1], {"device": "abacus"}, ValueError, "device"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_errors(x, options, error, message):
    with pytest.raises(error, match=message):
        unique(x, **options)


@pytest.mark.parametrize("kind", ["distinct", "many labels", "zipf", "fortran", "complex", "text"])
def test_scratch_is_under_four_times_the_input(rng, kind):
    size = 200_000
    x = PATTERNS.get(kind, PATTERNS["distinct"])(rng, size)
    if kind == "fortran":
        x = x.reshape(400, -1).T
    elif kind == "complex":
        x = x + 1j * x[::-1]
    elif kind == "text":
        x = rng.integers(33, 127, (size, 12), np.uint8).view("S12").ravel()
    for flags, is_sorted in itertools.product(FLAGS[:3], [True, False]):
        tracemalloc.start()
        result = unique(x, *flags, sorted=is_sorted, workers=4)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del result
        assert peak - kept < 4 * x.nbytes


def test_a_signal_ends_an_endless_call(interrupt):
    interrupt(lambda: unique(np.broadcast_to(1.5, 10**12), return_counts=True))
