"""Scores the rows in a mask where they lie, and skips no other pair.

For a few queries under a narrow mask, that reads less than any index would, and copies nothing.
"""
