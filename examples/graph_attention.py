"""Compute attention weights on a graph, with a softmax over each node's edges."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

import mathops

rng = np.random.default_rng(0)
positions = rng.random((60, 2))
features = np.sin(5 * positions)

# Join near nodes, and score each edge by how alike its two ends are.
scores = mathops.radius_neighbors(positions, radius=0.22).tocoo()
scores.data = -4 * mathops.rowdist(features[scores.row], features[scores.col])

# Only stored entries take part, so each node shares a weight of 1 among its own edges.
attention = mathops.sparse.softmax(scores)
np.testing.assert_allclose(attention.sum(axis=1)[np.unique(attention.row)], 1)
mixed_features = attention @ features

_, axes = plt.subplots(figsize=(4.8, 4.8), layout="constrained")
edges = np.stack([positions[attention.row], positions[attention.col]], axis=1)
axes.add_collection(LineCollection(edges, linewidths=6 * attention.data, colors="grey", alpha=0.6))
axes.scatter(*positions.T, c=mixed_features[:, 0], zorder=2)
axes.set(title="Edge width is attention", xticks=[], yticks=[], aspect="equal")
plt.show()
