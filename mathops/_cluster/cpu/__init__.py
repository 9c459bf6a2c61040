"""The kernels of clustering. The package above describes them."""
