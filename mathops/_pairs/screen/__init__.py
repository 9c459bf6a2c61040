"""The screen, for many dense columns: it skips far cells, and compares the rest in low precision.

`points` rounds an embedding's coordinates to float32, within a known error. `cells` groups them
around k-means centres, and ``screen_cells.pyx`` encodes each about its centre, in bytes where the
CPU multiplies those. ``screen_visits.pyx`` compares some queries with a block of a cell, and offers
the consumer bounds on what it cannot rule out. Three jobs choose those visits:

- ``screen_join.pyx`` joins cells with cells. In a set against itself it computes each pair once.
- ``screen_scan.pyx`` takes a few queries through the cells, nearest first.
- ``screen_products.pyx`` takes them through rows of falling norm, for inner products.

`columns` runs the same on a few of the columns, which is enough for a tight radius.
"""
