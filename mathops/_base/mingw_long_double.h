// Included before every source that MinGW compiles. Its long double is narrowed there to NumPy's
// 8 bytes, but its maths library still takes 80 bits. So these calls go to the double functions.
#pragma once

#define _USE_MATH_DEFINES  // Cython's own comes too late
#include <math.h>

#define atan2l(y, x) atan2(double(y), double(x))
#define cosl(x) cos(double(x))
#define expl(x) exp(double(x))
#define fmodl(x, y) fmod(double(x), double(y))
#define frexpl(x, exponent) frexp(double(x), exponent)
#define ilogbl(x) ilogb(double(x))
#define ldexpl(x, exponent) ldexp(double(x), exponent)
#define log2l(x) log2(double(x))
#define powl(x, y) pow(double(x), double(y))
#define scalbnl(x, exponent) scalbn(double(x), exponent)
#define sinl(x) sin(double(x))
#define sqrtl(x) sqrt(double(x))
