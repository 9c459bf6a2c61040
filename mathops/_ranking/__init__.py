"""`positive_negative_pair` and its result, `PairCounts`.

`inputs` makes scores and labels comparable. A back end brings each query's rows together, and
counts its pairs one by one if they are few, and by sorting if not.
"""
