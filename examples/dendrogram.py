"""Cluster wines by their chemistry, and draw the tree."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.cluster.hierarchy import dendrogram, fcluster, linkage
from sklearn.datasets import load_wine

from mathops import pdist

wines, cultivars = load_wine(return_X_y=True)

# The 13 measurements have different units, so each is divided by its spread.
tree = linkage(pdist(wines, "seuclidean"), "ward")
clusters = fcluster(tree, 3, "maxclust")
matched = sum(np.bincount(cultivars[clusters == c]).max() for c in (1, 2, 3))

plt.figure(figsize=(7, 3.2), layout="constrained")
dendrogram(tree, no_labels=True, above_threshold_color="grey")
plt.title(f"{matched} of {len(wines)} wines fall in their cultivar's cluster")
plt.ylabel("Ward distance")
plt.show()
