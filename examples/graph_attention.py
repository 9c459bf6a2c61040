"""Compute attention on a graph: edge scores, a softmax over each node's edges, and top-k."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

import mathops

rng = np.random.default_rng(0)
positions = rng.random((60, 2))
features = np.hstack([np.sin(5 * positions), np.cos(5 * positions)])
queries, keys = 4 * features, features

# Join near nodes, and score only those pairs.
graph = mathops.radius_neighbors(positions, radius=0.22)
scores = mathops.sparse.masked_matmul(queries, keys.T, graph)

# Only stored entries take part, so each node shares a weight of 1 among its own edges.
attention = mathops.sparse.softmax(scores)
np.testing.assert_allclose(attention.sum(axis=1)[np.diff(attention.indptr) > 0], 1)
mixed_features = attention @ features

strongest = mathops.sparse.topk(attention, 3).tocoo()

_, axes = plt.subplots(figsize=(4.8, 4.8), layout="constrained")
edges = np.stack([positions[strongest.row], positions[strongest.col]], axis=1)
axes.add_collection(LineCollection(edges, linewidths=6 * strongest.data, colors="grey", alpha=0.6))
axes.scatter(*positions.T, c=mixed_features[:, 0], zorder=2)
axes.set(title="Each node's three strongest edges", xticks=[], yticks=[], aspect="equal")
plt.show()
