"""Picks and sums from the distances between rows, in memory that is linear in the rows.

`api` reads the arguments, with `arguments` and `kernels`. `histogram` and `sums` are consumers of
`_pairs`, whose pairs come in any order. So they add integers, which gives the same bits on any
number of threads. Where `sums` can skip too few pairs, it is a sink of the distance engine instead,
and adds floats in a fixed order. Both first have `duplicates` replace equal rows by one.

`farthest` is sequential by nature: each pick decides which pairs matter next. It uses the engine's
scorer and its tree, in loops of its own.
"""
