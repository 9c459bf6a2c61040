"""DBSCAN and HDBSCAN's tree by their definitions, from a square matrix of distances."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform


def assert_dbscan(found, is_near, min_samples, weights=None):
    is_near = is_near | np.eye(len(is_near), dtype=bool)
    masses = is_near.sum(axis=1) if weights is None else [math.fsum(weights[x]) for x in is_near]
    is_core = np.greater_equal(masses, min_samples)
    # SciPy numbers the components by their first rows.
    count, numbers = connected_components(is_near[np.ix_(is_core, is_core)], directed=False)
    labels = np.where(is_near[:, is_core], numbers, count).min(axis=1, initial=count)
    assert_array_equal(found.is_core, is_core, strict=True)
    assert_array_equal(found.labels, np.where(labels < count, labels, -1))


def reachabilities(distances, min_samples):
    """Return the condensed mutual reachability distances."""
    distances = np.where(np.eye(len(distances), dtype=bool), 0, distances)
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    return squareform(np.maximum(distances, np.maximum.outer(cores, cores)), checks=False)


def assert_hdbscan_tree(tree, distances, min_samples, rtol=1e-12, atol=0):
    """Ties leave the order of merges open, but not the height at which two rows meet."""
    assert hierarchy.is_valid_linkage(tree)
    assert hierarchy.is_monotonic(tree)
    right = hierarchy.single(reachabilities(distances, min_samples).astype(float))
    assert_allclose(hierarchy.cophenet(tree), hierarchy.cophenet(right), rtol, atol)
