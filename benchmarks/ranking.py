"""Pair counts, beside NumPy's comparison of all pairs and SciPy's Kendall's tau."""

import numpy as np
from scipy.stats import kendalltau

import mathops

ROWS = 500_000


class ManyQueries:
    params = (["mathops", "numpy"], [2, 100], ["sorted", "shuffled"])
    param_names = ("library", "query_size", "order")

    def setup(self, library: str, query_size: int, order: str) -> None:
        rng = np.random.default_rng(0)
        self.score, self.label = rng.random(ROWS), rng.integers(0, 5, ROWS)
        self.query = (np.arange(ROWS) if order == "sorted" else rng.permutation(ROWS)) // query_size

    def time_count(self, library: str, query_size: int, order: str) -> None:
        if library == "mathops":
            mathops.positive_negative_pair(self.score, self.label, self.query)
        else:  # this needs queries of one size, and finds only the positive pairs
            rows = np.argsort(self.query).reshape(-1, query_size)
            score, label = self.score[rows], self.label[rows]
            above = label[:, :, None] > label[:, None, :]
            np.count_nonzero(above & (score[:, :, None] > score[:, None, :]))

    def peakmem_count(self, library: str, query_size: int, order: str) -> None:
        self.time_count(library, query_size, order)


class OneQuery:
    params = (["mathops", "scipy"], ["grades", "distinct"])
    param_names = ("library", "labels")

    def setup(self, library: str, labels: str) -> None:
        relevance, noise = np.random.default_rng(0).standard_normal((2, ROWS))
        self.score = relevance + noise
        self.label = relevance.round() if labels == "grades" else relevance

    def time_count(self, library: str, labels: str) -> None:
        if library == "mathops":
            mathops.positive_negative_pair(self.score, self.label)
        else:
            kendalltau(self.score, self.label)

    def peakmem_count(self, library: str, labels: str) -> None:
        self.time_count(library, labels)


class Censored:
    params = (["days", "distinct"], [1, 5000])
    param_names = ("times", "queries")

    def setup(self, times: str, queries: int) -> None:
        rng = np.random.default_rng(0)
        self.risk, self.event = rng.standard_normal(ROWS), rng.random(ROWS) < 0.6
        time = rng.exponential(1000 * np.exp(-self.risk))
        self.time = np.ceil(time) if times == "days" else time
        self.query = np.arange(ROWS) * queries // ROWS

    def time_count(self, times: str, queries: int) -> None:
        mathops.positive_negative_pair(-self.risk, self.time, self.query, event=self.event)

    def peakmem_count(self, times: str, queries: int) -> None:
        self.time_count(times, queries)
