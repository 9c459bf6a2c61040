"""A k-d tree for rows with few columns, or with few degrees of freedom.

`tree_build` and `tree_split` make a `kd_tree.Tree`. ``walk.pxd`` takes a packet of neighbouring
queries through it, one query in each vector lane.
"""
