"""A k-d tree, for rows with few columns or a low intrinsic dimension.

`tree_build` and `tree_split` make a `kd_tree.Tree` of an embedding's coordinates. ``walk.pxd``
takes a *packet* of nearby queries through it, one in each vector lane. It compares *rough sums*,
such as sums of squares before their root, and skips the nodes that are beyond the queries' limits.
`tree_search` cuts the queries into packets, and `tree_scan` offers a consumer the other rows.

The tree needs no rows to be set aside. It keeps non-finite rows outside its nodes, and many
duplicates of a row in one leaf. The finite rows are called *regular*.
"""
