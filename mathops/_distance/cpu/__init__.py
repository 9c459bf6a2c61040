"""The distance engine: a *source* applies a metric's *kernel* to rows, and feeds a *sink*.

A planner chooses a `KernelSpec`, and prepares the `Rows` of each side. `engine` defines kernels and
sources, and `scheduler` defines sinks. A fast formula that can lose digits has a *guard*, which
tests each result. The pairs that fail are computed again from the metric's definition.
"""
