"""Clusters by density: DBSCAN and HDBSCAN.

DBSCAN (`choose`) joins the core rows in disjoint sets (`core_sets`) as their pairs come, and keeps
no graph. Any producer can feed it through `pair_links`, mostly in one pass. On the k-d tree,
`tree_links` walks by itself, so as to stop counting early and pass over what is joined already.

HDBSCAN's tree is single linkage's, with each row's core distance as the least length of its edges.
`condensing` turns that tree into labels.
"""
