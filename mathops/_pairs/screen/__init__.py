"""The nominator for many dense columns: it skips far cells, and screens the rest in low precision.

`embedding` turns rows into float32 points whose Euclidean distance gives the metric's, within a
known error. `cells` groups the candidates around k-means centres, and ``screen_cells.pyx`` encodes
each about its centre, in bytes where the CPU multiplies those. ``screen_scan.pyx`` takes a query
through the cells, nearest first, and offers the selector bounds on what it cannot rule out.
`nominator` tries that on a sample, and declines if the blocks would be faster.
"""
