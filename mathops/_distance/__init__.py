"""Distances between rows.

`api` reads a call into `Pairs`: two sets of rows and a `BoundMetric`, which is a line of the
table in `metrics` with its parameters. `run` estimates what is missing, and hands the pairs to
``cpu/`` or ``cuda/``. The neighbour searches use the same engine with sinks of their own.
"""
