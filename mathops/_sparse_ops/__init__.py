"""The work behind `mathops.sparse`.

`entries` shows any format as a vector of stored values, says which lane (row or column) each
is in, and rebuilds the format around new values. The kernels see only values and lanes.
`run` has the activations, and `attention` the masked product and top-k.
"""
