"""Cluster rows and judge the clusters, with mathops and with SciPy and scikit-learn."""

import time

import numpy as np
import scipy.cluster.hierarchy
import sklearn.metrics
from scipy.cluster.hierarchy import fcluster
from sklearn.datasets import make_blobs

import mathops


def cluster(X, linkage, silhouette_samples):
    """Return the tree, the flat clusters, their silhouettes, and the seconds for all three."""
    start = time.perf_counter()
    tree = linkage(X, "ward")
    clusters = fcluster(tree, 10, "maxclust")
    silhouettes = silhouette_samples(X, clusters)
    return tree, clusters, silhouettes, time.perf_counter() - start


X = make_blobs(8000, 32, centers=10, cluster_std=4, random_state=0)[0]
print(f"Ward's tree, 10 flat clusters and their silhouettes, for {len(X):,} rows of {X.shape[1]}")

*ours, our_time = cluster(X, mathops.linkage, mathops.silhouette_samples)
*theirs, their_time = cluster(
    X, scipy.cluster.hierarchy.linkage, sklearn.metrics.silhouette_samples
)
for our_result, their_result in zip(ours, theirs, strict=True):
    np.testing.assert_allclose(our_result, their_result, rtol=1e-10, atol=1e-10)

print(f"All three agree. The silhouette score is {ours[2].mean():.3f}.")
print(f"SciPy and scikit-learn  {their_time:5.2f} s")
print(f"mathops                 {our_time:5.2f} s, {their_time / our_time:.0f} times as fast")
