// GCC merges a sine and a cosine into one call. MinGW's own sincos is the x87 instruction, which
// loses digits at large angles, so this one takes its place. Compile it with -fno-builtin.
#include <math.h>

extern "C" void sincos(double angle, double* sine, double* cosine) {
    *sine = sin(angle);
    *cosine = cos(angle);
}
