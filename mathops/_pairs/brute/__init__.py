"""Brute force: the distance engine computes every pair, and its vector loop picks the near ones.

It serves every metric, on dense and sparse rows. Its fast formulas may differ from the scorer in
the last digits, so each distance comes with the bounds of a `margins.Margin`.
"""
