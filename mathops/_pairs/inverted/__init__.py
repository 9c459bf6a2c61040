"""An inverted index, for sparse rows under cosine, Euclidean, Jaccard and the inner product.

Each of those follows from two rows' *sizes*, which are their squared norms, and their cosine. The
candidates are scaled to length 1, rounded to 16 bits, and listed by column. A query adds up its
columns' *lists*, which gives its cosine with every row that shares a column, within a known error.
The distance of a *disjoint* row, which shares none, follows from its size. So the rows are also
kept in the order of their sizes.

A row's columns are taken rarest first, and an entry's *tail* is the norm of it and all after it.
Two rows' cosine is at most the product of the tails at the first column that they share. So once a
least cosine is known, only the first few lists can bring up a new row, and those are the shortest.

For the inner product, the candidates are first padded to one size; see `lists`.
"""
