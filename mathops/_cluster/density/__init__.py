"""Clusters by density: DBSCAN and HDBSCAN.

DBSCAN keeps no graph. It joins the core rows in disjoint sets (`core_sets`) as their pairs arrive.
`choose` picks one of two algorithms. `pair_links` takes the pairs from any producer, usually in one
pass. `tree_links` walks the k-d tree itself, so that it can stop counting at `min_samples` and skip
the nodes that are joined already.

HDBSCAN's tree is that of single linkage, except that no edge is shorter than the core distances of
its ends. `condensing` turns that tree into labels.
"""
