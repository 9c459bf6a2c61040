"""`kneighbors` on a GPU: the distance tile fills a block, and a consumer keeps each query's best.

Every pair is computed, so brute force is the only producer. A block has a fixed size in bytes.
Where the distances follow from products of rows, `screen` selects inside the tile instead.
"""
