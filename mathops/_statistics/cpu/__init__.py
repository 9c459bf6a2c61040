"""The compiled loops of the picks and sums. The parent package describes them."""
