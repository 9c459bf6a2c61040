"""Where pickles of release a0c3d17 look for `PairCounts`."""

from ._ranking.counts import PairCounts as PairCounts
