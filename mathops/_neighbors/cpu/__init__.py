"""The searches on the CPU.

`nearest` and `within` each have a consumer, which any producer can feed. A *fused* loop is a
producer that fills the result itself, and competes with the others by its cost: `by_tree` for both
searches, and `insertion` for the nearest. `sorting` serves a large k, long double, and a function
as the metric.
"""
