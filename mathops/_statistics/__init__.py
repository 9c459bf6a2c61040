"""Farthest points, histograms and kernel sums, in memory that is linear in the rows.

`api` reads the arguments, with `arguments` and `kernels`. `histogram` and `sums` are consumers of
`_pairs`, whose pairs come in any order. They therefore add integers, which gives the same bits on
any number of threads. If `sums` can skip too few pairs, it becomes a sink of the distance engine,
and adds floats in a fixed order. Both first have `duplicates` replace equal rows by one.

`farthest` cannot be a consumer, because each pick decides which pairs matter next. It has its own
loops, which use the engine's scorer and its k-d tree.
"""
