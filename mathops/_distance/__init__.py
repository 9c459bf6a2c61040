"""Distances between rows.

`reading` makes a call into `Pairs`: two sets of rows and a `BoundMetric`, which is a line of the
table in `metrics` with its parameters. On the way `labels` reconciles names and units, `tables`
encodes mixed columns, and `checks` refuses values that the metric would misread. `run` estimates
what is missing, and hands the pairs to ``cpu/`` or ``cuda/``. The neighbour searches use the same
engine with sinks of their own.
"""
