"""Find related NumPy functions from their docstrings, in a sparse TF-IDF matrix."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from mathops import kneighbors

functions = {name: getattr(np, name) for name in dir(np) if name.islower() and name[0] != "_"}
documents = {name: f.__doc__ for name, f in functions.items() if callable(f) and f.__doc__}
names = list(documents)

tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(documents.values())
print(f"{tfidf.shape[0]} documents, {tfidf.shape[1]:,} terms, {tfidf.nnz:,} stored entries")

# The matrix stays sparse, and no document is its own neighbour.
distances, neighbors = kneighbors(tfidf, k=3, metric="cosine")
for name in ["argsort", "hstack", "percentile"]:
    row = names.index(name)
    nearest = (f"{names[j]} ({d:.2f})" for j, d in zip(neighbors[row], distances[row], strict=True))
    print(f"{name}: {', '.join(nearest)}")
