# Declarations of targets.h and half.h, which document them.

cdef extern from "_simd/targets.h" namespace "mathops" nogil:
    enum Real:
        FLOAT32, FLOAT64, LONG_DOUBLE

    enum Target:
        BASELINE

    bint is_supported(Target)


cdef extern from "_simd/half.h" namespace "mathops" nogil:
    double nearest_half(double)
