#include "statistics_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

void find_cells(const double* values, Size count, Cells range, int64_t* cells) {
    using Bits = Vec<int64_t>;
    const Bits last = splat<Bits>(range.last);
    for_vectors<int64_t>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Bits bits = bit_cast<Bits>(load_first(values + cursor.at, cursor.count));
        // The first maximum keeps the subtraction from overflowing.
        const Bits cell = (maximum(bits, Bits{}) >> range.shift) - range.first;
        cursor.write(cells, minimum(maximum(cell, Bits{}), last));
    });
}

}  // namespace

const StatisticsFunctions* statistics_loops() {
    static constexpr StatisticsFunctions loops = {find_cells};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
