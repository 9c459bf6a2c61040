#include "target.hpp"

namespace mathops::MATHOPS_TARGET {

// Replace the entries that this target has its own code for.
void fill_target(Target& target) {
    target.distance[FLOAT32] = distance_functions<float>();
    target.distance[FLOAT64] = distance_functions<double>();
    target.common_bits = common_bits_kernel();
    target.gather = gather_tile;
    target.compare = compare_closeness;
    target.keys = key_functions();
    fill_activations(target);
    fill_ranking(target);
}

}  // namespace mathops::MATHOPS_TARGET
