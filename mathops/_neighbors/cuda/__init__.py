"""`kneighbors` on a GPU: the distance tile fills a block, and a selector keeps each query's best.

Every pair is computed, so there are no nominators. A block has a fixed size in bytes.
"""
