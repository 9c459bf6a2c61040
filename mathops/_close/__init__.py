"""`allclose`, `isclose` and `mismatch`.

`operands` checks the four operands. A back end works out the type of each step as NumPy would,
and then compares in one pass, with no temporary arrays.
"""

from .api import Mismatch as Mismatch  # pickles of release a0c3d17 name it here
