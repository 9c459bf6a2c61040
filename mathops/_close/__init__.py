"""`allclose`, `isclose` and `mismatch`.

`operands` checks the four operands. `step_types` says in which type NumPy would take each step
of the rule. A back end then compares in one pass, with no temporary arrays.
"""

from .api import Mismatch as Mismatch  # pickles from mathops 0.1.0 look for it here
