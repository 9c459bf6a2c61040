"""Rows that `np.packbits` has packed, as the parameter `packed_bits` describes them."""

from typing import Any

import numpy as np

from .rows import Rows

WIDER_WORDS = (
    "If the bits are in wider integers, such as uint64, pass "
    "np.ascontiguousarray(words).view(np.uint8), and set packed_bits to 8 times its columns"
)
BYTE_STRINGS = (
    "If each fingerprint is a bytes object, pass np.frombuffer(b''.join(column), np.uint8)"
    ".reshape(len(column), -1), and set packed_bits to the number of bits in a fingerprint"
)


def check_packed(rows: Rows, name: str, bit_count: int) -> None:
    """Refuse rows that `np.packbits` cannot have made. Their width has been checked."""
    if rows.is_sparse or rows.dtype != np.uint8:
        given = "a sparse matrix" if rows.is_sparse else rows.dtype
        cause = ""
        if not rows.is_sparse and rows.dtype.kind == "f":  # as a column with a null is read
            for row in np.flatnonzero(np.isnan(rows.data).any(axis=1))[:1]:
                cause = f". Row {row} has a missing value; drop such rows"
        raise TypeError(
            f"with packed_bits, {name} must be a dense array of uint8, as "
            f"np.packbits(bits, axis=-1) makes it; got {given}{cause}"
        )
    if bit_count % 8 == 0:
        return
    padding: Any = rows.data[:, -1] & (0xFF >> bit_count % 8)
    if padding.any():
        raise ValueError(
            f"{name} has a padding bit set, beyond the packed_bits={bit_count} of a row; "
            "check that number, and that the rows were packed with bitorder='big'"
        )
