"""The engine for near pairs: any producer feeds any consumer.

::

                     survey.py, costs.py
                             |
                         choose.py
                             |
    rows -> brute | tree | screen | inverted | bits -> allowed? -> k nearest | within a radius
               producers, with proven bounds            filter     histogram | ...  (consumers)

Each query has a *limit*, beyond which it needs no candidate. A *producer* finds the pairs that may
be within it, with a lower and an upper bound on each distance that allow for rounding. A *consumer*
takes those pairs, and lowers the limits if it can. Where the bounds are too wide to decide, it asks
the *scorer*. That gives the distance of `rowdist`, which depends on the two rows alone. So a result
is the same whichever producer ran, in any order and on any number of threads.

The entry point is `plan.near_pairs`, which takes the cheapest producer. Every producer is correct
on any rows, but some are slow on duplicates, outliers and non-finite rows. `set_aside` finds those
first, so that they can be searched separately.
"""
