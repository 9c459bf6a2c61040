"""The engine for near pairs: any producer feeds any consumer.

::

                     survey.py, costs.py
                             |
                         choose.py
                             |
    rows -> brute | tree | screen | inverted | bits -> allowed? -> k nearest | within a radius
               producers, with proven bounds            filter     histogram | ...  (consumers)

A *producer* finds the pairs that may be within their query's *limit*, each with a lower and an
upper bound on its distance that allow for rounding. A *consumer* takes them, lowers the limits if
it can, and asks the *scorer* for the few distances that the bounds leave open. The scorer gives the
value of paired rows, which depends on the two rows alone. So a result is the same whichever
producer ran, in any order and on any number of threads.

`plan.near_pairs` is the way in. It takes the producer of least cost. Every producer is right on any
rows, but some are slow on duplicates, outliers and non-finite rows. `set_aside` finds those first,
so that they can be searched apart.
"""
