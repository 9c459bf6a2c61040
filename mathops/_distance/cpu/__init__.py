"""The distance engine: a kernel, applied by a source, consumed by a sink.

The planners choose a `KernelSpec` and prepare each side's `Rows`. `engine` defines the three
parts. A fast form that can lose digits has a guard, and the pairs that fail it are redone.
"""
