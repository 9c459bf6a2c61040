cdef inline double horizon() noexcept nogil:
    """No point is farther from the origin, so that sums of their squares fit float32."""
    return 2.0**40
