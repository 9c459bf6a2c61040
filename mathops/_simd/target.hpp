// What each target's files define, and the table that collects it.
#pragma once

#include "api.h"

namespace mathops::MATHOPS_TARGET {

template <class T> DistanceFunctions distance_functions();
template <> DistanceFunctions distance_functions<float>();
template <> DistanceFunctions distance_functions<double>();
template <> DistanceFunctions distance_functions<long double>();
CoreKernel common_bits_kernel();
void gather_tile(const Tile*, Lane, void*);
Size compare_closeness(const CloseRule*, const Operand*, Size, uint8_t*, Miss*);
KeyFunctions key_functions();
void fill_activations(Target&);
void fill_ranking(Target&);

}  // namespace mathops::MATHOPS_TARGET
