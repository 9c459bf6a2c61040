"""Bit slices, for rows of bits, under Jaccard, Dice and Hamming.

Each of those distances follows from two rows' bit counts and the bits that they have in common.
The candidates are sorted by count and *sliced*: a block of 512 has one cache line for each column.
A query adds up only the lines of its own set bits, which counts its common bits with all 512 at
once. Only the rows with enough are looked at, and a block whose counts rule that out is skipped.
"""
