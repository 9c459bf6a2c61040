"""`kneighbors` on a GPU, by brute force.

The distance kernel fills a block of a fixed size in bytes, and `selection` keeps each query's
nearest. If the distances follow from inner products of rows, `screen` selects inside the kernel
instead, and writes no block.
"""
