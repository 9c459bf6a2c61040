"""`positive_negative_pair` and its result, `PairCounts`.

`inputs` converts the scores, labels and query ids to types that the kernels can compare. A back end
brings each query's rows together. It compares all pairs of a small query, and sorts a large one.
"""
