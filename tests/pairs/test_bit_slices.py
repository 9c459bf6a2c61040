"""The bit slices, against a sort of every pair's distance."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from search_checks import check_search
from ways import DOES_NOT_APPLY

from mathops import NeighborIndex, cdist, kneighbors, radius_neighbors
from mathops._pairs.bits.bit_slices import slice_rows

METRICS = ["jaccard", "dice", "hamming"]


@pytest.fixture
def forced(only):
    only("bit slices")


def families(rng, count, width, density):
    """Rows that differ a little from a few others, with copies, and empty and full rows."""
    parents = rng.random((count // 8 + 1, width)) < density * 2 * rng.random((count // 8 + 1, 1))
    bits = parents[rng.integers(len(parents), size=count)]
    bits ^= rng.random(bits.shape) < density * 0.2 * rng.integers(2, size=(count, 1))
    bits[rng.integers(count, size=3)], bits[rng.integers(count)] = False, True
    return bits


@pytest.mark.parametrize("count", [1, 511, 513])
def test_a_line_has_one_column_of_the_rows_in_order_of_count(target, rng, count):
    bits = rng.random((count, 192)) < rng.random((count, 1))
    words = np.packbits(bits, axis=1, bitorder="little").view("<u8").astype(np.uint64)
    slices = slice_rows(words.view(float), bits.sum(axis=1).astype(float), 2)
    assert_array_equal(slices.rows, np.argsort(bits.sum(axis=1), kind="stable"))
    lines = np.unpackbits(slices.lines.astype("<u8").view(np.uint8), axis=2, bitorder="little")
    assert_array_equal(np.hstack(lines)[:192, :count], bits[slices.rows].T)
    assert not lines[:, 192].any()


@pytest.mark.parametrize(
    ("count", "width", "density"),
    [(30, 5, 0.4), (512, 64, 0.1), (1100, 166, 0.2), (513, 700, 0.5), (60, 4200, 0.5)],
)
@pytest.mark.parametrize("metric", METRICS)
def test_against_all_pairs(target, forced, rng, metric, count, width, density):
    bits = families(rng, count, width, density)
    packed, dtype = np.packbits(bits, axis=1), rng.choice(["f4", "f8"])
    matrix = cdist(bits, bits, metric, dtype=dtype)
    check_search(packed, None, 5, matrix, metric=metric, dtype=dtype, packed_bits=width)
    check_search(bits[:20], bits, 12, matrix[:20], metric=metric, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", METRICS)
def test_every_distance_as_a_radius(forced, rng, metric, dtype):
    bits = families(rng, 600, 21, 0.3)
    matrix = cdist(bits, bits, metric, dtype=dtype)
    radii = np.nan_to_num(matrix[np.arange(600), rng.integers(600, size=600)], nan=np.inf)
    for limits in radii, np.nextafter(radii * dtype(1 - 1e-13), dtype(0)):
        graph = radius_neighbors(bits, bits, radius=limits, metric=metric, dtype=dtype)
        assert_array_equal(graph.indices, np.nonzero(matrix <= limits[:, None])[1])


def test_threads_sections_and_progress(forced, eager_threads, progress_bars, small_sections, rng):
    bits = families(rng, 1500, 40, 0.2).astype(np.float32)
    matrix = cdist(bits, bits, "dice")
    check_search(bits, None, 30, matrix, metric="dice", workers=3, progress=True)
    assert len(small_sections) > 1
    assert progress_bars == [(1500**2, 1500**2)] * 2


def test_what_is_not_plain_bits_is_declined(forced, rng):
    values = rng.integers(3, size=(40, 9))
    for X, options in [
        (values, {"metric": "hamming"}),
        (values / 2, {"metric": "dice"}),
        (values > 0, {"metric": "jaccard", "w": rng.random(9)}),
        (values > 0, {"metric": "yule"}),
    ]:
        with pytest.raises(ValueError, match=DOES_NOT_APPLY):
            kneighbors(X, k=3, workers=1, **options)


def test_the_choice(chosen, rng):
    options = {"metric": "tanimoto", "packed_bits": 1024}
    packed = np.packbits(rng.random((20_000, 1024), "f4") < 0.02, axis=1)
    kneighbors(packed[:1], packed, k=3, **options)
    radius_neighbors(packed[:100], packed, radius=1, **options)
    expected = kneighbors(packed[:500], packed, k=3, **options)
    radius_neighbors(packed, radius=0.3, **options)
    assert chosen == ["BruteForce"] * 2 + ["BitSlices"] * 2
    found = NeighborIndex(packed, **options).kneighbors(packed[:1], k=3)
    assert chosen[-1] == "BitSlices"
    assert_array_equal(found, [part[:1] for part in expected])
