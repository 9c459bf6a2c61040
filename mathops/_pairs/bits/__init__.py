"""The bit index, for rows of bits under the Jaccard, Dice and Hamming distances.

Each of those follows from the numbers of bits that two rows have set, and the number that they
share. The candidates are sorted by their counts and stored as *bit slices*: a block of 512 rows has
one cache line for each column. A query adds up the lines of its own set bits, which counts the bits
that it shares with all 512 rows at once. Only the rows that share enough are offered. A whole block
is skipped if its counts show that none of its rows can.
"""
