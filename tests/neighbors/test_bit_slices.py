"""The nominator for bits, against a sort of every pair's distance."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from search_checks import check_search

from mathops import NeighborIndex, cdist, kneighbors, radius_neighbors
from mathops._pairs import choose
from mathops._pairs.bits import producer as nominator
from mathops._pairs.bits.bit_slices import slice_rows
from mathops._pairs.brute import producer as blocks

METRICS = ["jaccard", "dice", "hamming"]


@pytest.fixture
def scans(monkeypatch):
    """Collect the number of queries in each scan."""
    seen, scan = [], nominator.nominate_bits

    def record(queries, *others):
        seen.append(len(queries))
        scan(queries, *others)

    monkeypatch.setattr(nominator, "nominate_bits", record)
    return seen


@pytest.fixture
def forced(monkeypatch, scans):
    monkeypatch.setattr(choose, "NOMINATORS", [nominator])
    monkeypatch.setattr(nominator, "FEWEST_CANDIDATES", 1)
    monkeypatch.setattr(nominator, "BLOCKS_PER_PAIR", 1e9)
    return scans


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
    assert forced == [count, count, 20, 20]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", METRICS)
def test_every_distance_as_a_radius(forced, rng, metric, dtype):
    bits = families(rng, 600, 21, 0.3)
    matrix = cdist(bits, bits, metric, dtype=dtype)
    radii = np.nan_to_num(matrix[np.arange(600), rng.integers(600, size=600)], nan=np.inf)
    for limits in radii, np.nextafter(radii * dtype(1 - 1e-13), dtype(0)):
        graph = radius_neighbors(bits, bits, radius=limits, metric=metric, dtype=dtype)
        assert_array_equal(graph.indices, np.nonzero(matrix <= limits[:, None])[1])
    assert len(forced) == 2


def test_threads_sections_and_progress(forced, eager_threads, progress_bars, monkeypatch, rng):
    bits = families(rng, 1500, 40, 0.2).astype(np.float32)
    monkeypatch.setattr(blocks, "SMALL_SCRATCH", 0)
    matrix = cdist(bits, bits, "dice")
    check_search(bits, None, 30, matrix, metric="dice", workers=3, progress=True)
    assert len(forced) > 2
    assert progress_bars == [(1500**2, 1500**2)] * 2


def test_what_is_not_plain_bits_is_declined(forced, rng):
    values = rng.integers(3, size=(40, 9))
    check_search(values, None, 3, metric="hamming")
    check_search(values / 2, None, 3, metric="dice")
    check_search(values > 0, None, 3, metric="jaccard", w=rng.random(9))
    check_search(values > 0, None, 3, metric="yule")
    assert forced == []


def test_the_choice(scans, rng):
    options = {"metric": "tanimoto", "packed_bits": 1024}
    packed = np.packbits(rng.random((5000, 1024)) < 0.03, axis=1)
    kneighbors(packed[:1], packed, k=3, **options)
    radius_neighbors(packed[:300], packed, radius=1, **options)
    assert scans == []
    expected = kneighbors(packed[:500], packed, k=3, **options)
    radius_neighbors(packed, radius=0.3, **options)
    found = NeighborIndex(packed, **options).kneighbors(packed[:1], k=3)
    assert scans == [500, 5000, 1]
    assert_array_equal(found, [part[:1] for part in expected])
