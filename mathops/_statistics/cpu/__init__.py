"""The kernels of the summaries. The package above describes them."""
