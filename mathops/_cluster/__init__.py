"""Results that follow from all pairs of rows: dendrograms, clusters and silhouettes.

`api` reads the arguments, and `precomputed` the distances that a caller has already. A pass over
the pairs is the distance engine's: `cpu.feed` hands each row of distances to a *tally*, which sums
them by cluster, keeps short edges or stores them. Single linkage needs only near pairs, and gets
them from `_pairs`.

Single linkage is a minimum spanning tree (`single`). The other methods separate *which clusters
merge* (`cpu.merging`) from *what holds their distances*: a square or condensed matrix (`matrices`),
or dense or sparse centres (`centres`). Each gives a list of merges, which `hierarchy` sorts and
numbers as SciPy does. `leaf_order` may then flip its branches.

Each raises `NotFinite` for a NaN or infinite distance, and `faults` then finds the cause.

`density` has DBSCAN and HDBSCAN. HDBSCAN's tree comes from `single`, with `core_distances`.
"""
