// Compiled once for each target, as the intrinsics take longer to read than most loops to compile.
#include "../vector.hpp"
