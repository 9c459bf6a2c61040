"""The parts of ``compare.py``.

`searches`, `reductions` and `kernels` list the cases, `case` times one and checks its answers,
and `report` writes the tables and the chart. A case imports its peers only when it is built, since
asv imports every module under ``benchmarks``.
"""
