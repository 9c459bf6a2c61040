"""A k-d tree for rows with few columns, or with few degrees of freedom.

`embedding` turns a metric into coordinates, and a `ruler` that bounds the tree's *rough sum* of a
pair by the distance returned for it. `tree_build` and `tree_split` make a `kd_tree.Tree` of the
coordinates. ``walk.pxd`` takes a *packet* of neighbouring queries through it, one in each vector
lane, and passes over what is beyond their rough limits. `tree_nearest` and `tree_within` score
the rows that are left, so their results have the bits of any other search's.

`search` is the nominator. It asks `choice`, which walks a sample to see how well the tree prunes.
"""
