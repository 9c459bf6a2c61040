"""Exact neighbours, without the distance matrix: nominate, then score.

A *nominator* finds the pairs that may matter, each with a lower and an upper bound on its distance
that allow for rounding. A *selector* keeps each query's best, and asks the *scorer* for the
distances of the few whose order the bounds leave open. The scorer gives the value of paired rows,
which depends on the two rows alone. So the result is the same whichever nominator ran, in any
order and on any number of threads. ``cpu/choose.py`` lists the nominators.
"""
