"""`allclose`, `isclose` and `mismatch`.

`operands` checks the two arrays and the two tolerances. `step_types` finds the type in which NumPy
would do each step of the comparison. A back end then compares in one pass, with no temporaries.
"""

from .api import Mismatch as Mismatch  # pickles from mathops 0.1.0 look for it here
