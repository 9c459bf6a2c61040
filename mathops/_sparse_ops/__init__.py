"""The implementation of `mathops.sparse`.

`entries` presents any format as a vector of stored values, says which *lane* (row or column) each
is in, and rebuilds the format around new values. The kernels see only values and lanes.
`run` has the activations, and `attention` has `masked_matmul` and `topk`.
"""
