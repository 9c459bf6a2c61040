#include "target.hpp"

namespace mathops::MATHOPS_TARGET {

// Replace the entries that this target has its own code for.
void fill_target(Target& target) {
    target.distance[FLOAT32] = distance_functions<float>();
    target.distance[FLOAT64] = distance_functions<double>();
    target.common_bits = common_bits_kernel();
}

}  // namespace mathops::MATHOPS_TARGET
