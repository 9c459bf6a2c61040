"""Summaries of the distances between rows, in memory that is linear in the rows.

`api` reads the arguments. `histogram` needs only near pairs, and gets them from `_pairs`.
"""
