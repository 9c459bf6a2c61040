"""`allclose`, `isclose` and `mismatch`.

`operands` checks the four operands. `step_types` says in which type NumPy would take each step
of the rule. A back end then compares in one pass, with no temporary arrays.
"""

from .api import Mismatch as Mismatch  # pickles of release a0c3d17 name it here
