"""Cluster scikit-learn's handwritten digits, with distances from mathops and from SciPy."""

import timeit

import numpy as np
import scipy.spatial.distance
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.datasets import load_digits

from mathops import pdist

images = load_digits().data
print(f"{len(images)} images of {images.shape[1]} pixels")

ours, theirs = pdist(images), scipy.spatial.distance.pdist(images)
np.testing.assert_allclose(ours, theirs, rtol=1e-13)
clusters = [fcluster(linkage(distances, "ward"), 10, "maxclust") for distances in (ours, theirs)]
np.testing.assert_array_equal(*clusters)
print(f"{len(ours):,} distances and {clusters[0].max()} clusters agree with SciPy's")

our_time = min(timeit.repeat(lambda: pdist(images), number=1, repeat=10))
their_time = min(timeit.repeat(lambda: scipy.spatial.distance.pdist(images), number=1, repeat=10))
print(f"SciPy    {their_time * 1e3:6.1f} ms")
print(f"mathops  {our_time * 1e3:6.1f} ms, {their_time / our_time:.0f} times as fast")
