"""The compiled loops of clustering. The parent package describes them."""
