"""What a call allocates through NumPy and Python."""

import tracemalloc

import numpy as np


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def resize_is_traced_twice():
    """NumPy 2.6 traces a resized array's old and new bytes together, even if it makes no copy."""
    return peak_bytes(lambda: np.empty(10**5).resize(10**5 + 1, refcheck=False)) > 1.5 * 8 * 10**5
