"""Linkage, clusters by density, and silhouettes.

`api` reads the arguments, and `precomputed` reads a distance matrix. For a job that needs every
pair, `cpu.feed` hands each row of distances to a *tally*, which sums them by cluster, keeps the
short edges, or stores them. Single linkage needs only the near pairs, and gets them from `_pairs`.

Single linkage is a minimum spanning tree (`single`). The other methods separate the choice of which
clusters to merge (`cpu.merging`) from the storage of their distances, which is a square or
condensed matrix (`matrices`) or the clusters' centres (`centres`). Every method gives a list of
merges, which `hierarchy` sorts and numbers as SciPy does. `leaf_order` may then flip branches.

An algorithm raises `NotFinite` for a NaN or infinite distance, and `faults` then finds the cause.

`density` has DBSCAN and HDBSCAN. HDBSCAN's tree comes from `single`, with `core_distances`.
"""
