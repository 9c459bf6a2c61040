"""Neighbour searches, against the library that specialises in each kind of rows.

Building a tree or an index is timed, except in the group ``index``.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

import mathops
from benchmarks import data

from .case import THREADS, Case, Cases, Check, Way, on_all_threads, within

K = 10
GRAPH_K = 15  # the default of UMAP and scanpy
TANIMOTO: dict[str, Any] = {"metric": "tanimoto", "packed_bits": data.FINGERPRINT_BITS}

distances_of = itemgetter(0)


def without_self(found: Any) -> NDArray[Any]:
    """Read the distances from a peer that lists each row as its own first neighbour."""
    return found[0][:, 1:]


def smallest(distances: Any) -> NDArray[Any]:
    """Select the K least along the last axis. They stay unordered, to the peer's advantage."""
    return np.partition(distances, K - 1)[..., :K]


def stacked(parts: list[Any]) -> NDArray[Any]:
    return np.sort(np.vstack(parts))


def same_pairs(radius: float, tolerance: float) -> Check:
    """Make a check of two lists of distances, which may differ only by pairs at the radius."""

    def check(ours: Any, theirs: Any) -> None:
        length = max(len(ours), len(theirs))
        assert length, "no pair is within the radius"
        padded = (np.append(np.sort(d), np.full(length - len(d), radius)) for d in (ours, theirs))
        within(tolerance)(*padded)

    return check


def nearest_points(make: Callable[[int], Any], kind: str, count: int) -> Case:
    import pykdtree.kdtree
    import quitefastmst

    X = make(count)
    peers = {
        "SciPy KDTree": Way(lambda: KDTree(X).query(X, K + 1, workers=-1), without_self),
        "pykdtree": Way(lambda: pykdtree.kdtree.KDTree(X).query(X, K + 1), without_self),
        "quitefastmst": Way(lambda: quitefastmst.knn_euclid(X, K), distances_of),
    }
    ours = Way(lambda: mathops.kneighbors(X, k=K), distances_of)
    return Case(f"{K} nearest, {count:,} {kind} points in 3-D", ours, peers, within(1e-12))


def nearest_places(count: int) -> Case:
    """The k-d trees know no sphere, so they get points in space, and answer with chords."""
    import quitefastmst
    from sklearn.neighbors import NearestNeighbors

    X = data.places(count)
    ball_tree = NearestNeighbors(n_neighbors=K, metric="haversine", n_jobs=-1)
    equatorial = np.cos(X[:, 0]) * np.exp(1j * X[:, 1])
    U = np.column_stack([equatorial.real, equatorial.imag, np.sin(X[:, 0])])

    def chords(found: Any) -> NDArray[Any]:
        return 2 * np.sin(found[0] / 2)

    peers = {
        "scikit-learn": Way(lambda: ball_tree.fit(X).kneighbors(), chords),
        "SciPy KDTree": Way(lambda: KDTree(U).query(U, K + 1, workers=-1), without_self),
        "quitefastmst": Way(lambda: quitefastmst.knn_euclid(U, K), distances_of),
    }
    ours = Way(lambda: mathops.kneighbors(X, k=K, metric="haversine"), chords)
    return Case(f"{K} nearest, {count:,} places on a globe", ours, peers, within(1e-12))


def periodic_pairs(count: int) -> Case:
    import vesin

    (X, side), radius = data.atoms(count), 2.5

    def by_tree() -> Any:
        tree = KDTree(X, boxsize=side, balanced_tree=False)
        return tree.sparse_distance_matrix(tree, radius, output_type="ndarray")

    def by_cells() -> Any:
        owner = vesin.NeighborList(cutoff=radius, full_list=True)  # of the arrays' memory
        return owner.compute(X, side * np.eye(3), True, "ijd", copy=False), owner

    peers = {
        "SciPy KDTree": Way(by_tree, lambda pairs: pairs["v"][pairs["i"] != pairs["j"]]),
        "vesin": Way(by_cells, lambda found: found[0][2].copy()),
    }
    ours = Way(lambda: mathops.radius_neighbors(X, radius=radius, boxsize=side), attrgetter("data"))
    title = f"Pair list, {count:,} atoms in a periodic box"
    return Case(title, ours, peers, same_pairs(radius, 1e-10))


def descend(X: NDArray[Any], kept: int = GRAPH_K + 1) -> Any:
    """Return pynndescent's distances and indices, in which each row is its own first neighbour.

    If more are `kept` while it runs, it misses fewer.
    """
    from pynndescent import NNDescent

    indices, distances = NNDescent(X, n_neighbors=kept, n_jobs=-1).neighbor_graph
    return distances[:, : GRAPH_K + 1], indices[:, : GRAPH_K + 1]


def recall_of(exact: NDArray[Any], found: NDArray[Any]) -> float:
    """Find the share of neighbours that are no farther than the true last one, ties included."""
    return float(np.mean(found <= exact[:, -1:] * (1 + 1e-5)))


def neighbor_graph(make: Callable[[int], Any], kind: str, kept: int, count: int) -> Case:
    """`kept` is about the least at which pynndescent reaches a recall of 99%."""
    import faiss

    X = make(count)

    def same_squares(ours: Any, theirs: Any) -> None:
        """FAISS subtracts from the squared norms, so its error is relative to those."""
        scale = np.square(X).sum(axis=1).max()
        within(1e-5)(ours**2 / scale, theirs / scale)

    peers = {
        "FAISS flat": Way(lambda: faiss.knn(X, X, GRAPH_K + 1), without_self),
        "pynndescent": Way(
            lambda: descend(X), without_self, lambda: descend(X[:8000].copy()), recall_of
        ),
        f"pynndescent, n_neighbors={kept}": Way(
            lambda: descend(X, kept), without_self, None, recall_of
        ),
    }
    ours = Way(lambda: mathops.kneighbors(X, k=GRAPH_K), distances_of)
    title = f"{GRAPH_K} nearest, {count:,} x {X.shape[1]} {kind}"
    return Case(title, ours, peers, same_squares)


def inner_products(count: int) -> Case:
    import faiss

    queries, X = np.split(data.embeddings(count + 2000), [2000])
    X *= np.random.default_rng(0).lognormal(0, 0.3, (count, 1)).astype(np.float32)
    peers = {
        "FAISS flat": Way(
            lambda: faiss.knn(queries, X, K, faiss.METRIC_INNER_PRODUCT), lambda found: -found[0]
        )
    }
    ours = Way(lambda: mathops.kneighbors(queries, X, k=K, metric="negative_dot"), distances_of)
    title = f"{K} largest inner products, 2,000 in {count:,} x {X.shape[1]}"
    return Case(title, ours, peers, within(1e-4))


def nearest_names(count: int) -> Case:
    from sparse_dot_topn import sp_matmul_topn

    S = data.name_trigrams(count)

    def read(similarities: Any) -> NDArray[Any]:
        """Rows that share no column are left out, and are at a distance of 1."""
        rows = np.split(similarities.data, similarities.indptr[1:-1])
        return 1 - np.array([np.pad(row, (0, K + 1 - len(row)))[1:] for row in rows])

    theirs = Way(lambda: sp_matmul_topn(S, S.T.tocsr(), K + 1, sort=True, n_threads=THREADS), read)
    ours = Way(lambda: mathops.kneighbors(S, k=K, metric="cosine"), distances_of)
    title = f"{K} nearest, {count:,} names by TF-IDF"
    return Case(title, ours, {"sparse_dot_topn": theirs}, within(1e-5))


def similar_names(count: int) -> Case:
    from sparse_dot_topn import sp_matmul_topn

    S, least, most_matches = data.name_trigrams(count), 0.8, 100

    def read(similarities: Any) -> NDArray[Any]:
        pairs = similarities.tocoo()
        return 1 - pairs.data[pairs.row != pairs.col]

    theirs = Way(
        lambda: sp_matmul_topn(S, S.T.tocsr(), most_matches, least, n_threads=THREADS), read
    )
    ours = Way(
        lambda: mathops.radius_neighbors(S, radius=1 - least, metric="cosine"), attrgetter("data")
    )
    title = f"Similarity above {least}, {count:,} names by TF-IDF"
    return Case(title, ours, {"sparse_dot_topn": theirs}, same_pairs(1 - least, 1e-5))


def bit_vectors(packed: NDArray[np.uint8]) -> list[Any]:
    from rdkit.DataStructs import CreateFromBinaryText

    return [CreateFromBinaryText(row.tobytes()) for row in packed]


def rdkit_distances(query: Any, vectors: list[Any]) -> NDArray[Any]:
    from rdkit.DataStructs import BulkTanimotoSimilarity

    return np.array(BulkTanimotoSimilarity(query, vectors, returnDistance=True))


def numkong_distances(library: NDArray[np.uint8]) -> Callable[[Any], NDArray[Any]]:
    """Pack fingerprints for NumKong, and return the function from queries to their matrix."""
    import numkong

    packed = numkong.hammings_pack(library, dtype="uint1")
    return lambda queries: np.asarray(numkong.jaccards_packed(queries, packed))


def nearest_molecules(count: int) -> Case:
    queries, X = np.split(data.fingerprints(count + count // 200), [count // 200])
    query_vectors, vectors = bit_vectors(queries), bit_vectors(X)

    def by_rdkit() -> list[Any]:
        return [smallest(rdkit_distances(query, vectors)) for query in query_vectors]

    def by_numkong() -> list[Any]:
        distances = numkong_distances(X)
        return on_all_threads(lambda part: smallest(distances(queries[part])), len(queries), 32)

    peers = {"RDKit": Way(by_rdkit, stacked), "NumKong": Way(by_numkong, stacked)}
    ours = Way(lambda: mathops.kneighbors(queries, X, k=K, **TANIMOTO), distances_of)
    title = f"{K} nearest, {len(queries):,} in {count:,} fingerprints"
    return Case(title, ours, peers, within(1e-6))


def similar_molecules(count: int) -> Case:
    """The peers compute one triangle, and list only the distances."""
    X, radius = data.fingerprints(count), 0.3
    vectors = bit_vectors(X)

    def near(distances: NDArray[Any]) -> NDArray[Any]:
        return distances[distances <= radius]

    def by_rdkit() -> list[Any]:
        return [near(rdkit_distances(vectors[i], vectors[:i])) for i in range(1, count)]

    def from_later_rows(part: slice) -> NDArray[Any]:
        matrix = numkong_distances(X[part])(X[part.start :])
        matrix[np.triu_indices(matrix.shape[1])] = np.inf
        return near(matrix)

    def both_triangles(parts: list[Any]) -> NDArray[Any]:
        return np.concatenate(parts + parts)

    peers = {
        "RDKit": Way(by_rdkit, both_triangles),
        "NumKong": Way(lambda: on_all_threads(from_later_rows, count, 200), both_triangles),
    }
    ours = Way(lambda: mathops.radius_neighbors(X, radius=radius, **TANIMOTO), attrgetter("data"))
    title = f"Similarity above {1 - radius}, {count:,} fingerprints"
    return Case(title, ours, peers, same_pairs(radius, 1e-6))


def single_queries(
    index: mathops.NeighborIndex, kind: str, queries: Any, peers: dict[str, Callable[..., Any]]
) -> Case:
    """A peer gets each query as a matrix of one row, and returns the K least distances."""
    rows = [queries[i : i + 1] for i in range(queries.shape[0])]

    def each(search: Callable[[Any], Any]) -> Way:
        return Way(lambda: [search(row) for row in rows], stacked)

    return Case(
        f"Index of {index.shape[0]:,} {kind}, {len(rows):,} single queries",
        each(lambda query: index.kneighbors(query, k=K)[0]),
        {library: each(search) for library, search in peers.items()},
        within(1e-5),
    )


def index_of_points(count: int) -> Case:
    import pykdtree.kdtree

    queries, X = np.split(data.uniform(count + 2000), [2000])
    tree, other_tree = KDTree(X), pykdtree.kdtree.KDTree(X)
    peers = {
        "SciPy KDTree": lambda query: tree.query(query, K)[0],
        "pykdtree": lambda query: other_tree.query(query, K)[0],
    }
    return single_queries(mathops.NeighborIndex(X), "points", queries, peers)


def index_of_embeddings(count: int) -> Case:
    import faiss

    queries, X = np.split(data.embeddings(count + 20), [20])
    flat = faiss.IndexFlatIP(X.shape[1])
    flat.add(X)
    peers = {
        "FAISS flat": lambda query: 1 - flat.search(query, K)[0],
        "NumPy": lambda query: smallest(1 - X @ query[0]),
    }
    index = mathops.NeighborIndex(X, "cosine")
    return single_queries(index, f"x {X.shape[1]} embeddings", queries, peers)


def index_of_names(count: int) -> Case:
    from sklearn.neighbors import NearestNeighbors

    S = data.name_trigrams(count + 100)
    queries, X = S[:100], S[100:]
    search, transposed = NearestNeighbors(n_neighbors=K, metric="cosine").fit(X), X.T.tocsr()

    def by_product(query: Any) -> NDArray[Any]:
        similarities = (query @ transposed).data
        if len(similarities) < K:
            similarities = np.pad(similarities, (0, K))
        return smallest(1 - similarities)

    peers = {"scikit-learn": lambda query: search.kneighbors(query)[0], "SciPy": by_product}
    return single_queries(mathops.NeighborIndex(X, "cosine"), "names", queries, peers)


def index_of_molecules(count: int) -> Case:
    queries, X = np.split(data.fingerprints(count + 50), [50])
    vectors, by_numkong = bit_vectors(X), numkong_distances(X)
    peers = {
        "RDKit": lambda query: smallest(rdkit_distances(*bit_vectors(query), vectors)),
        "NumKong": lambda query: smallest(by_numkong(query)),
    }
    return single_queries(mathops.NeighborIndex(X, **TANIMOTO), "fingerprints", queries, peers)


GRAPHS: Cases = {
    "graph/cells": (
        partial(neighbor_graph, lambda n: data.cells(n, 50)[0], "single-cell rows", 28),
        100_000,
    ),
    "graph/patches": (partial(neighbor_graph, data.patches, "image patches", 28), 50_000),
    "graph/embeddings": (partial(neighbor_graph, data.embeddings, "embeddings", 40), 30_000),
}
CASES: Cases = {
    "tree/uniform": (partial(nearest_points, data.uniform, "uniform"), 1_000_000),
    "tree/clumps": (partial(nearest_points, data.clumps, "clumped"), 500_000),
    "tree/haversine": (nearest_places, 100_000),
    "tree/periodic": (periodic_pairs, 200_000),
    "products": (inner_products, 100_000),
    "tfidf/nearest": (nearest_names, 100_000),
    "tfidf/join": (similar_names, 100_000),
    "fingerprints/nearest": (nearest_molecules, 100_000),
    "fingerprints/join": (similar_molecules, 15_000),
    "index/points": (index_of_points, 1_000_000),
    "index/embeddings": (index_of_embeddings, 200_000),
    "index/tfidf": (index_of_names, 100_000),
    "index/fingerprints": (index_of_molecules, 100_000),
}
