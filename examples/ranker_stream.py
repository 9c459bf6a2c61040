"""Evaluate two rankers over a stream of batches, keeping only running counts."""

from collections.abc import Iterator

import matplotlib.pyplot as plt
import numpy as np

from mathops import positive_negative_pair

NOISE = {"good ranker": 1.0, "weak ranker": 2.5}


def batches(count: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Simulate 10 whole queries a batch, each with 20 results graded from 0 to 4."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        grades = rng.integers(0, 5, 200)
        scores = grades[:, np.newaxis] + rng.standard_normal((200, 2)) * list(NOISE.values())
        yield scores, grades, np.arange(200) // 20


plt.figure(figsize=(6, 3.2), layout="constrained")
for column, name in enumerate(NOISE):
    totals, history = None, []
    for scores, grades, queries in batches(60):
        totals = positive_negative_pair(scores, grades, queries, column=column, accumulate=totals)
        history.append(totals.concordance)
    plt.plot(range(1, len(history) + 1), history, label=name)
plt.xlabel("batches seen")
plt.ylabel("share of pairs in order")
plt.legend()
plt.show()
