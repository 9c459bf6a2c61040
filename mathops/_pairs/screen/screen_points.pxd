from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs


cdef inline double horizon() noexcept nogil:
    """No point is farther from the origin, so that sums of their squares fit float32."""
    return 2.0**40


cdef inline float rounded_up(double reach) noexcept nogil:
    """Cover the roundings of a reach, its square and a root, in float32."""
    if not reach < FLT_MAX / 2:
        return INFINITY
    return <float>(reach + fabs(reach) * 2.0**-20) if reach > -FLT_MAX / 2 else -FLT_MAX / 2
