"""The screen, for dense rows with many columns. The manual calls it the quantised filter.

It skips the k-means partitions, or *cells*, that are too far, and compares the remaining pairs in
low precision. `points` rounds an embedding's coordinates to float32, within a known error. `cells`
partitions them, and ``screen_cells.pyx`` encodes each point relative to its cell's centre, in bytes
if the CPU can multiply those. ``screen_visits.pyx`` compares some queries with one block of a cell,
and offers the pairs that it cannot rule out. Three jobs choose which queries visit which blocks:

- ``screen_join.pyx`` joins cells with cells. In a set against itself it computes each pair once.
- ``screen_scan.pyx`` takes a few queries through the cells, nearest first.
- ``screen_products.pyx`` takes queries through the rows from the longest down, for inner products.

`columns` runs the screen on only a few of the columns, which is enough for a small radius.
"""
