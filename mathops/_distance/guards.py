"""The tolerance, and the guards that keep |x|^2 + |y|^2 - 2 x.y within it, for both back ends."""

# The accuracy page's `tol`, by the type's size. Every search's bounds rest on it.
TOLERANCES = {4: 1e-5, 8: 1e-13}

# A dot product's error is at most about 100 roundings (150 in float64) of |x|^2 + |y|^2.
# Divided by these guards, that is within the tolerance. A root halves the error.
DOT_GUARDS = {4: 1 / 4, 8: 1 / 8}
SQUARED_DOT_GUARDS = {4: 1 / 2, 8: 1 / 4}
