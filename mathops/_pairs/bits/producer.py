"""Decides whether slices repay themselves, and searches them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._distance.cpu.dense_plan import bits_of
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._distance.rows import Rows
from mathops._neighbors.cpu.nearest_consumer import NearestSelector, bytes_per_query
from mathops._neighbors.cpu.within_consumer import WithinSelector
from mathops._pairs.brute.producer import sections
from mathops._pairs.consumer import Selector
from mathops._pairs.scoring import make_scorer
from mathops._pairs.search import Search
from mathops._pairs.survey import sampled_distances
from mathops._sparse_input.types import Compressed

from .bit_scan import FORMULAS, nominate_bits
from .bit_slices import BLOCK_ROWS, MOST_WORDS, Slices, slice_rows

KEY = "bit slices"

# Among fewer, a block has rows of very different counts, and its threshold holds few back.
FEWEST_CANDIDATES = 8 * BLOCK_ROWS
# Nanoseconds of one core with AVX-512. Other targets lose more in the blocks than in the slices.
BLOCKS_PER_PAIR, BLOCKS_PER_PAIR_AND_WORD = 0.4, 0.08
BLOCKS_PER_CANDIDATE_WORD = 1  # to read or pack it
SLICING_PER_WORD, SLICING_PER_ROW = 3, 20
TALLY_PER_BLOCK, TALLY_PER_LINE = 15, 0.9
NEAR_PAIR = 40  # more than the blocks take for it, since the rows come out of order
NEAR_PAIRS_PER_NEIGHBOR = 4  # those of the blocks are as many, but cost them less
NEARNESS_SAMPLE = 64, 64  # queries and candidates: enough to tell a share of 1%


class _Bits(NamedTuple):
    """Both sides as words with their counts."""

    a: Rows
    b: Rows

    def scan_time(self) -> float:
        blocks = -(-len(self.b) // BLOCK_ROWS)
        return blocks * (TALLY_PER_BLOCK * len(self.a) + TALLY_PER_LINE * self.a.stats.sum())

    def slicing_time(self) -> float:
        return len(self.b) * (SLICING_PER_ROW + SLICING_PER_WORD * self.b.width)


def nearest(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> bool:
    bits, k = _bits(search), indices.shape[1]
    if bits is None:
        return False
    near_pairs = NEAR_PAIRS_PER_NEIGHBOR * indices.size
    if _time_saved(search, bits, is_mirrored=False) < NEAR_PAIR * near_pairs:
        return False
    threads = thread_count(search.workers, bits.scan_time() + NEAR_PAIR * near_pairs)
    for start, section in sections(search, bytes_per_query(k), distances.nbytes + indices.nbytes):
        rows = slice(start, start + section.pairs.count_a)
        selector = NearestSelector(make_scorer(section, threads), k, section.own_offset, threads)
        _nominate(section, bits._replace(a=Rows(bits.a.data[rows], bits.a.stats[rows])), selector)
        selector.fill(distances[rows], indices[rows])
    return True


def within(search: Search, radii: NDArray[Any]) -> Compressed | None:
    bits, is_mirrored = _bits(search), search.is_symmetric and radii.strides == (0,)
    if bits is None or (saved := _time_saved(search, bits, is_mirrored)) < 0:
        return None
    if len(bits.a) >= NEARNESS_SAMPLE[0]:  # for fewer, the sample would cost more than it can save
        queries, sample = sampled_distances(search, *NEARNESS_SAMPLE)
        if saved < NEAR_PAIR * (sample <= radii[queries, np.newaxis]).mean() * search.pair_count:
            return None
    threads = thread_count(search.workers, bits.scan_time())
    scorer = make_scorer(search, threads)
    selector = WithinSelector(scorer, radii, search.own_offset, threads, is_mirrored)
    _nominate(search, bits, selector)
    return selector.graph()


def prepare(search: Search) -> None:
    if (bits := _bits(search)) is not None:
        _slices(search, bits)


def _bits(search: Search) -> _Bits | None:
    pairs = search.pairs
    if pairs.a.is_sparse or pairs.b.is_sparse or pairs.count_b < FEWEST_CANDIDATES:
        return None
    if isinstance(pairs.metric, CallableMetric):
        return None
    if _formula(pairs) not in FORMULAS or not 0 < _bit_count(pairs) <= 64 * MOST_WORDS:
        return None
    sides = bits_of(pairs, search.workers)
    return None if sides is None else _Bits(*sides)


def _formula(pairs: Pairs) -> str:
    """The registry's value for counts of bits has the metric's name."""
    return pairs.metric.definition.name


def _bit_count(pairs: Pairs) -> int:
    return pairs.metric.packed_bits or pairs.a.width


def _time_saved(search: Search, bits: _Bits, is_mirrored: bool) -> float:
    """Compare with the blocks, in nanoseconds, as if no pair were near."""
    words = bits.b.width
    blocks = search.pair_count * (BLOCKS_PER_PAIR + BLOCKS_PER_PAIR_AND_WORD * words)
    blocks = blocks / (1 + search.is_symmetric) + BLOCKS_PER_CANDIDATE_WORD * len(bits.b) * words
    set_up = 0 if KEY in search.pairs.b.made else bits.slicing_time()
    return blocks - set_up - bits.scan_time() / (1 + is_mirrored)


def _slices(search: Search, bits: _Bits) -> Slices:
    def make() -> Slices:
        threads = thread_count(search.workers, bits.slicing_time())
        return slice_rows(bits.b.data, bits.b.stats, threads)

    return search.pairs.b.cached(KEY, make)


def _nominate(search: Search, bits: _Bits, selector: Selector) -> None:
    pairs, slices = search.pairs, _slices(search, bits)
    nominate_bits(bits.a, slices, _formula(pairs), _bit_count(pairs), selector, search.report)
