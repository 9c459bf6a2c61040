"""The costs that choose among ways to a distance. None of them affects accuracy.

They were measured on two x86 cores with AVX-512. To measure one again, time the two ways that
it separates on either side of it. Block sizes are beside the loops that they size.
"""

# Tiles pack B and stage A. With fewer rows than these on the shorter and on the longer side,
# that costs more than reading each pair where it lies.
FEWEST_PACKED_ROWS = 4, 12
# Vectors run along the rows of B. With fewer than this most lanes idle, so A takes B's place.
FEWEST_COLUMNS = 32
# A survey of the values reads each row once and takes a few microseconds to set up. That is
# small beside this many pairs, if each row is in this many.
FEWEST_SURVEYED_PAIRS, FEWEST_SURVEYED_ROWS = 1024, 8

# A fast form needs a sample and a pass over the rows, about 0.2 ms. It saves that from this many
# pairs times columns, if each row is in this many pairs.
LARGE_WORK, FEWEST_LARGE_ROWS = 2**25, 64
SAMPLE_ROWS = 32  # of each side: 1,024 pairs tell a share of 6% from one of 10%
MOST_REDONE = 0.06  # a redone pair costs about 8 in the tile, and a fast form saves half of one
FEWEST_DOT_COLUMNS = 24  # in narrower rows the dot form saves less than its guard costs
FEWEST_COSINE_COLUMNS = 16  # in narrower rows too many pairs are nearly parallel, and redone
FEWEST_WHITENED_TERMS = 2**13  # pairs times columns; fewer are done before the rows are whitened
# A redone Mahalanobis pair costs about 8 in the tile for each column, and float64 one more.
MOST_REDONE_COLUMNS = 1 / 8  # the share of pairs that are redone, times the columns
WHITENED_CHUNK_VALUES = 2**20  # bounds the centred copy, and is work enough for all threads

LARGE_COPY = 2**15  # values; a converted copy of more leaves the cache before it is read
WIDEST_CONVERTED_BLOCK = 2**13  # columns, which bounds the scratch of each thread
FEWEST_COMPACT_COLUMNS = 64  # of 8 or 16 bits; a shorter row does not repay a call to convert it
MOST_LAZY_PARTNERS = 512  # rows; against more, a tile and its redone pairs make a row too often

# Sparse rows that would be dense in this many values cost less to expand than to merge.
SMALL_DENSE_VALUES = 2**20
# Sparse rows against dense ones. The unit is one column of a pair in the tile, about 0.025 ns.
BIT_COST = 1 / 20  # of such a column, where the rows are packed into bits
EXPANSION_COST = 50  # for each value of an expanded row
MERGED_ENTRY_COST = 120  # for each entry of two rows that are merged
SHARED_ENTRY_COST, SHARED_POWER_COST = 60, 600  # for each column that both store
# Distances expand this many values at a time. Other calls expand all or none, up to the second.
EXPANDED_AT_ONCE, LARGEST_EXPANSION = 2**21, 2**25
MOST_INDEXED_QUERIES = 256  # this many sparse rows of A are indexed, so that a long B need not be
# Looking for heavy columns takes about 0.5 ms, and splitting them off a few merges for each row.
# Merging this many entries takes 20 times as long, if each row is in this many pairs.
FEWEST_HEAVY_ENTRIES, FEWEST_HEAVY_ROWS = 2**22, 8

# These only decide how many threads are worth waking.
PASS_NANOSECONDS_PER_BYTE = 0.1  # one core reads about 10 GB/s
CONVERSION_NANOSECONDS = 1  # for each value, with the first touch of its page
SPARSE_PASS_NANOSECONDS = 2  # for each entry, with its compensated sums
