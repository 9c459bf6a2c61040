"""The table of costs by which a search is planned. None of them changes a result.

They are nanoseconds of one core, fitted on an x86 core with AVX-512. To measure them again, run
``python -m benchmarks.costs``: for rows of many shapes it prints each producer's estimate, probed
cost and true time, and what each choice lost. Block sizes stand beside the loops that they size.
"""

import math
from typing import Any

from mathops._base.runtime import target_name
from mathops._distance.parameters import CallableMetric

# Planning ------------------------------------------------------------------------------------
SAMPLE = 3e5  # one sample or probe with its Python, however small
NEGLIGIBLE = 30  # a step is always taken if it costs this many times less than the search
GAMBLE_ODDS = 50  # likewise an index that the survey rejects, as a sample misses fine structure

# Vector loops --------------------------------------------------------------------------------
INSTRUCTION = 0.2  # a core runs about five in a nanosecond
LANES = {"baseline": 4, "dotprod": 4, "avx2": 8, "avx2_vnni": 8}  # of float32, or else 16

# Brute force ---------------------------------------------------------------------------------
DENSE_PAIR = 0.15  # to finish and test it, besides an instruction for each vector of a row
SLOWER_CORE, SLOWEST_CORE = 2, 8  # times that: without a dot product; with a general power
BIT_PAIR, BIT_WORD = 0.4, 0.06  # a pair of rows of bits, and each of its 64-bit words
SPARSE_PAIR, SPARSE_ENTRY = 1.5, 5  # the inverted index pays alike for the entries that rows share
PYTHON_PAIR, COMPILED_PAIR, COMPILED_BYTE = 2000, 10, 0.2  # a function as the metric
READ_BYTE = 0.12  # to read and pack a candidate, once for all queries
TRIANGLE_NEIGHBOR = 500  # for each neighbour, if a pair is offered to both its rows under locks

# Scoring and selecting -----------------------------------------------------------------------
ROW_LOOP_PAIR, ROW_LOOP_BYTE = 1.5, 0.006  # what the scorer's loop adds to the tile's cost
HEAVY_ROW_LOOP = 5  # times that, for a core that takes one pair at a time
PAIR_ALONE = 60  # the calls and cache misses of a pair that is scored or redone alone
SELECT_QUERY, SELECT_INSERTION = 300, 60  # a query's list, and each row that enters it for a while
CONSUMER_SETUP = 2e5  # its scorer, its lists and its second pass
SORTED_INSERTION = 30  # to insert such a row into a sorted result instead
BINNED_PAIR, WEIGHTED_PAIR = 2.5, 4  # to count a distance in a histogram, or add its weight
KERNEL_PAIR, KERNEL_COLUMN = 0.5, 0.06  # a term of a sum over all pairs, and each of its weights
NEAR_KERNEL_PAIR, NEAR_KERNEL_COLUMN = 2, 1  # the same among near pairs, which add in fixed point
SELECTED_PAIRS = 8  # times that, for one that brute force picks out of a block
SORT_PAIR = 15  # to sort all of a query's distances instead

# Single linkage ------------------------------------------------------------------------------
EDGE_PAIR, EDGE_ROW = 0.8, 700  # in a pass over all: to test a pair, and to keep a row's edges
SPANNING_ROUNDS = 2  # all its searches cost about as much as this many for each row's nearest

# Tree ----------------------------------------------------------------------------------------
TREE_SETUP = 4e5  # with its probe
TREE_REACH = 2  # a walk scans about as many rows as lie within this many times its limit
TREE_COLUMNS = 32  # and as many again for so many columns, as a box is then cut in few of them
TREE_QUERY, TREE_NEIGHBOR = 100, 15  # a query's packet and its result
# For a query that walks alone, as a constant and for each column. In a packet each step is cheaper
# and there are more steps, which about cancels where the choice is close.
TREE_FORK, TREE_SCAN = (5, 0.7), (0.35, 0.15)
TREE_SCORE, TREE_FORMULA = (15, 0.5), (1, 0.3)  # by the scorer, or from the tree's own points
TREE_ENTRY_SAVES = 8  # writing a graph in place, over logging, dealing and sorting an entry
TREE_SCANS_PER_FORK = 16

# Screen --------------------------------------------------------------------------------------
SCREEN_SETUP = 1.2e6  # with k-means and its probe
SCREEN_REACH = 1.5  # as for the tree
SCREEN_CELLS = 3  # that a query visits besides those, as cells reach beyond their near rows
SCREEN_VALUE = 1.5  # to round one value of a float32 row; encoding it costs as much again
CENTRE_VALUE = 0.03  # for each column of a point and a centre
SCREEN_FINISH = 8  # instructions for a vector of pairs, besides the products
SCREEN_VISIT = 80, 0.2  # to encode a query for a cell, as a constant and for each column
JOINED_SHARE = 0.6  # of the pairs that its queries need, if one product serves both rows
SCREEN_READING = 12  # queries; so many take as long as reading the codes that they share
SCREEN_QUERY, SCREEN_NEIGHBOR = 700, 60  # its order of cells, and its final scores
SCREEN_HIT = 35, 0.03  # to offer and perhaps score a pair, as a constant and for each byte
HITS_PER_NEIGHBOR = 5  # while a limit falls, and with the bounds' width

# Inverted index ------------------------------------------------------------------------------
LISTS_SETUP, LISTS_ENTRY = 3e5, 50  # to build the lists
LISTS_QUERY_ENTRY = 100  # to rank it and find its list
LISTS_SHARED_ENTRY = 0.9  # beyond what brute force pays, if it takes only one triangle
LISTS_NEIGHBOR = 300  # brute force need not score its neighbours again

# Bit slices ----------------------------------------------------------------------------------
SLICE_ROW, SLICE_WORD = 20, 3  # to build them
TALLY_BLOCK, TALLY_LINE = 15, 0.9  # for a query and a block, and for each of the query's set bits
TALLIED_PAIR = 40  # to read out a pair with enough common bits
TALLIED_PER_NEIGHBOR = 20  # such pairs while a limit falls, beyond those that brute force selects

# Masks ---------------------------------------------------------------------------------------
LISTED_PAIR, LISTED_BYTE = 20, 0.01  # to score a row where it lies
GATHER_SETUP = 1e5  # to plan a search of the rows in the mask
GATHER_BYTE = 0.3  # to copy them into new memory
GATHER_NEIGHBOR = 6  # to give it back its number, and move it into the result
MASKED_POWER = 0.7  # a walk's cost grows as this power of the rows within its limit
MASKED_TESTS = 0.1  # and by this share for testing the mask
RESTRICTED_ROW = 5  # to drop a mask's rows from a tree, and one more for each column

# Setting rows aside --------------------------------------------------------------------------
OUTLIER_PAIR = 50  # a pair with an outlier or a copy, which may have to be scored alone
SET_ASIDE_BYTE = 0.5  # to measure, group and copy the rows
SET_ASIDE_SHARE = 0.25  # of the search, for its several parts and their renumbering


def lanes() -> int:
    return LANES.get(target_name(), 16)


def brute_pair(metric: Any, width: int, itemsize: int, is_sparse: bool, lanes: int = 16) -> float:
    """Estimate one pair by brute force, from the shapes alone."""
    if isinstance(metric, CallableMetric):
        compiled = COMPILED_PAIR + COMPILED_BYTE * width * itemsize
        return compiled if metric.is_compiled else PYTHON_PAIR
    if is_sparse:
        return SPARSE_PAIR
    definition = metric.definition
    if metric.packed_bits is not None or definition.planner == "counts":
        return BIT_PAIR + BIT_WORD * math.ceil((metric.packed_bits or width) / 64)
    slowdown = SLOWER_CORE
    if definition.value == "angle" or (metric.p == 2 and metric.half_box is None):
        slowdown = 1
    elif metric.p not in (1, 2, 3, math.inf):
        slowdown = SLOWEST_CORE
    return DENSE_PAIR + slowdown * INSTRUCTION * width * itemsize / 4 / lanes


def insertions(neighbors: int, candidate_count: int) -> float:
    """Count the candidates that, in random order, are among a query's nearest so far."""
    return neighbors and neighbors * math.log1p(candidate_count / neighbors)


def selection(neighbors: int, candidate_count: int) -> float:
    """Estimate a consumer's work for one query."""
    return SELECT_QUERY + SELECT_INSERTION * insertions(neighbors, candidate_count)


def tree_steps(width: int, has_formula: bool) -> tuple[float, float, float]:
    """Return the costs of a fork, a scanned row and a scored one."""
    steps = TREE_FORK, TREE_SCAN, TREE_FORMULA if has_formula else TREE_SCORE
    fork, scan, score = (constant + per_column * width for constant, per_column in steps)
    return fork, scan, score


def tree_query(width: int, neighbors: int, scanned: float | None = None) -> float:
    """Estimate one query. By default it scans the rows that it would among uniform ones."""
    if scanned is None:
        scanned = (neighbors + 5) * TREE_REACH**width
    fork, scan, _ = tree_steps(width, True)
    return TREE_QUERY + TREE_NEIGHBOR * neighbors + scanned * (scan + fork / TREE_SCANS_PER_FORK)
