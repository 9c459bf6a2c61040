"""Relates the distances that a search returns to the norms between an embedding's coordinates."""

import numpy as np

from mathops._simd.tree_api cimport NormFormula

FORMS = {
    "length": LENGTH,
    "squared length": SQUARED_LENGTH,
    "half squared length": HALF_SQUARED_LENGTH,
    "arc": ARC,
}


cdef class Ruler:
    """The margins within which coordinates measure a metric, all roundings included.

    A distance of type `dtype` is a `form` of some length L. Unless L is below the type's normal
    numbers, or L plus the length of the query's own coordinates is beyond `horizon`, the
    `p`-norm of the pair is between ``least * L - pad`` and ``most * L + pad``. The pad
    grows by `pad_per_length` with the query's length.

    A row with a NaN coordinate is at a distance of NaN from all. One with an infinite coordinate
    is beyond the horizon, and as a query has no distance below `least_of_infinite`.
    """

    def __init__(
        self, form, p, dtype, *, least, most, pad=0, pad_per_length=0, horizon=np.inf,
        least_of_infinite=np.inf,
    ):
        self.form, self.sums_squares = FORMS[form], p == 2
        self.least, self.most, self.pad, self.pad_per_length = least, most, pad, pad_per_length
        self.smallest_normal, self.least_of_infinite = np.finfo(dtype).tiny, least_of_infinite
        self.largest = np.finfo(dtype).max
        self.horizon = min(horizon, 2.0**1000 / most)  # sums stay finite

    def without_upper_bounds(self):
        """Return the ruler for some of the coordinates, whose norm is only ever shorter."""
        cdef Ruler twin = Ruler.__new__(Ruler)
        twin.form, twin.sums_squares = self.form, self.sums_squares
        twin.least, twin.most = 0, self.most
        twin.pad, twin.pad_per_length, twin.horizon = self.pad, self.pad_per_length, self.horizon
        twin.smallest_normal, twin.largest = self.smallest_normal, self.largest
        return twin

    def reach_of(self, double distance):
        """Bound the norm of a pair within this distance, for a query at the origin."""
        return reach_length(self, distance, 0)

    def use_formula(
        self, weights=None, half_box=None, bint takes_root=False, double lowest_sum=0.0
    ):
        """Let searches compute distances from the tree's own points, as the tile would.

        The arguments are those of a p-norm. An arc needs none.
        """
        self.has_formula, self.weights, self.half_box = True, weights, half_box
        self.formula = NormFormula(
            address_of(weights), address_of(half_box), takes_root, lowest_sum
        )


cdef const void* address_of(values) except? NULL:
    if values is None:
        return NULL
    cdef const unsigned char[::1] stored = values.view(np.uint8)
    return &stored[0]
