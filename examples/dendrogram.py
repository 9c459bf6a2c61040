"""Cluster wines by their chemistry, and draw the tree."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.cluster.hierarchy import dendrogram, fcluster
from sklearn.datasets import load_wine

from mathops import linkage, silhouette_samples

wines, cultivars = load_wine(return_X_y=True)

# The 13 measurements have different units, so each is divided by its spread.
scaled = wines / wines.std(axis=0)
tree = linkage(scaled, "ward")
clusters = fcluster(tree, 3, "maxclust")
matched = sum(np.bincount(cultivars[clusters == c]).max() for c in (1, 2, 3))
score = silhouette_samples(scaled, clusters).mean()

plt.figure(figsize=(7, 3.2), layout="constrained")
dendrogram(tree, no_labels=True, above_threshold_color="grey")
plt.title(f"{matched} of {len(wines)} wines are with their cultivar; silhouette {score:.2f}")
plt.ylabel("Ward distance")
plt.show()
