"""The screen, for many dense columns: it skips far cells, and compares the rest in low precision.

`points` rounds an embedding's coordinates to float32, within a known error. `cells` groups the
candidates around k-means centres, and ``screen_cells.pyx`` encodes each about its centre, in bytes
where the CPU multiplies those. ``screen_scan.pyx`` takes a query through the cells, nearest first,
and offers the consumer bounds on what it cannot rule out.
"""
