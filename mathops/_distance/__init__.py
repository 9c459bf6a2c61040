"""Distances between rows.

`reading` turns a call's arguments into `Pairs`: two sets of rows and a `BoundMetric`, which is a
line of the table in `metrics` together with its parameters. On the way, `labels` matches column
names and units, `tables` encodes mixed columns, and `checks` refuses values that the metric would
misread. `run` estimates any missing parameter, and hands the pairs to ``cpu/`` or ``cuda/``. The
searches and the clusterings use the same engine, with their own sinks.
"""
