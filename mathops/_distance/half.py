"""What both back ends do about a distance that is too large for a float16 result."""

from typing import NoReturn

HALF_OVERFLOW = 65520.0  # the smallest number that rounds to infinity


def refuse_overflow() -> NoReturn:
    raise ValueError(
        "a distance is beyond 65504, the largest float16; pass dtype=np.float32, pass a float32 "
        "array as out, or convert the rows to float32"
    )
