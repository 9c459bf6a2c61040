// Implements dots_api.h. The time goes into fetching scattered rows, so those are asked for early.
#include "dots_api.h"
#include "prefetch.h"
#include "reduce.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

constexpr Size kBytesAhead = 64 * kCacheLine;  // covers the latency of memory, at its bandwidth
constexpr Size kLongestFetch = 16 * kCacheLine;  // the processor follows a longer row by itself

MATHOPS_INLINE const char* row_of(ChosenRows rows, Size i) {
    return rows.data + rows.numbers[i] * rows.stride;
}

MATHOPS_INLINE void expect(ChosenRows rows, Size i, Size bytes) {
    if (rows.numbers[i] == rows.numbers[i - 1]) return;
    const uintptr_t start = uintptr_t(row_of(rows, i));
    for (Size at = 0; at < bytes; at += kCacheLine) prefetch(start + at);
    prefetch(start + bytes - 1);
}

template <class T> void dot_rows(ChosenRows a, ChosenRows b, Size width, Size count, void* out) {
    const Size bytes = minimum(width * Size(sizeof(T)), kLongestFetch);
    const Size ahead = kBytesAhead / (bytes + kCacheLine);
    for (Size i = 0; i < count; ++i) {
        if (i + ahead < count) {
            expect(a, i + ahead, bytes);
            expect(b, i + ahead, bytes);
        }
        const T *x = (const T*)row_of(a, i), *y = (const T*)row_of(b, i);
        auto step = [=](auto& sums, auto cursor) MATHOPS_INLINE_LAMBDA {
            sums[0] = multiply_add(cursor.read(x), cursor.read(y), sums[0]);
        };
        ((T*)out)[i] = lane(reduce<T, Sum, 1>(width, step)[0], 0);
    }
}

}  // namespace

const DotFunctions* dot_loops() {
    static constexpr DotFunctions by_real[] = {
        {dot_rows<float>}, {dot_rows<double>}, {dot_rows<long double>}};
    return by_real;
}

}  // namespace mathops::MATHOPS_TARGET
