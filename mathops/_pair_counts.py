"""Pickles from mathops 0.1.0 look for `PairCounts` in this module."""

from ._ranking.counts import PairCounts as PairCounts
