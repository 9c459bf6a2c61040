"""A k-d tree, for rows with few columns or few degrees of freedom.

`tree_build` and `tree_split` make a `kd_tree.Tree` of an embedding's coordinates. ``walk.pxd``
takes a *packet* of neighbouring queries through it, one in each vector lane, and passes over the
nodes whose *rough sums*, such as sums of squares, are beyond their limits. `tree_search` cuts the
queries into packets, and `tree_scan` offers any consumer the rows that are left.

The tree needs no rows set aside. It keeps non-finite rows outside its nodes, and many copies of a
row in one leaf. The finite rows are called *regular*.
"""
