"""The searches on the CPU.

`nearest` and `within` each have a consumer, which any producer can feed. Where a *fused* loop that
fills the result itself is much faster, it competes with the producers by its cost: `by_tree` for
both searches, and `insertion` for the nearest. `sorting` is for what no consumer takes.
"""
