// Converts tiles of any real type and layout. These plain loops are left to the vectoriser.
#include "convert_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

struct Boolean { uint8_t byte; };
struct Half { uint16_t bits; };

template <class T> MATHOPS_INLINE T value_of(T x) { return x; }
MATHOPS_INLINE int value_of(Boolean x) { return x.byte != 0; }

MATHOPS_INLINE float value_of(Half x) {
    const uint32_t size = x.bits & 0x7fff, sign = uint32_t(x.bits & 0x8000) << 16;
    // Moved into float's fields, a finite half lacks only the difference of the two biases.
    const uint32_t finite = bit_cast<uint32_t>(bit_cast<float>(size << 13) * 0x1p112f);
    return bit_cast<float>(sign | finite | (size >= 0x7c00 ? 0x7f800000 : 0));
}

template <class From> MATHOPS_INLINE From read(const char* at) {
    From x;
    memcpy(&x, at, sizeof x);
    return x;
}

template <class From> MATHOPS_INLINE From read_swapped(const char* at) {
    char bytes[sizeof(From)];
    for (size_t i = 0; i < sizeof bytes; ++i) bytes[i] = at[sizeof bytes - 1 - i];
    return read<From>(bytes);
}

template <class From, class To>
MATHOPS_INLINE void convert(const char* from, Size stride, Size count, To* __restrict out) {
    for (Size i = 0; i < count; ++i) out[i] = To(value_of(read<From>(from + i * stride)));
}

template <class From, class To> void convert_from(const Tile tile, To* out) {
    constexpr Size itemsize = sizeof(From);
    const Size stride = tile.column_stride, count = tile.columns;
    for (Size row = 0; row < tile.rows; ++row, out += count) {
        const char* from = tile.data + row * tile.row_stride;
        if (itemsize > 1 && tile.is_swapped) {
            for (Size i = 0; i < count; ++i) {
                out[i] = To(value_of(read_swapped<From>(from + i * stride)));
            }
        } else if (stride == itemsize) {
            convert<From>(from, itemsize, count, out);
        } else if (std::is_same_v<From, To> && stride == 2 * itemsize) {  // half of a complex
            convert<From>(from, 2 * itemsize, count, out);
        } else if (stride == 0) {
            convert<From>(from, 0, count, out);
        } else {
            convert<From>(from, stride, count, out);
        }
    }
}

template <class Unsigned, class To> void convert_integers(const Tile& tile, To* out) {
    if (tile.kind == 'u') convert_from<Unsigned>(tile, out);
    else convert_from<std::make_signed_t<Unsigned>>(tile, out);
}

template <class To> void convert_to(const Tile& tile, To* out) {
    if (tile.kind == 'b') return convert_from<Boolean>(tile, out);
    if constexpr (std::is_floating_point_v<To>) {
        if (tile.kind == 'f') {
            if (tile.itemsize == 2) return convert_from<Half>(tile, out);
            if (tile.itemsize == 4) return convert_from<float>(tile, out);
            if (tile.itemsize == 8) return convert_from<double>(tile, out);
            return convert_from<long double>(tile, out);
        }
    }
    if (tile.itemsize == 1) return convert_integers<uint8_t>(tile, out);
    if (tile.itemsize == 2) return convert_integers<uint16_t>(tile, out);
    if (tile.itemsize == 4) return convert_integers<uint32_t>(tile, out);
    return convert_integers<uint64_t>(tile, out);
}

void convert_tile(const Tile* given, Lane lane, void* out) {
    Tile tile = *given;
    if (tile.row_stride == tile.columns * tile.column_stride) {  // short rows then fill vectors
        tile.columns *= tile.rows;
        tile.rows = 1;
    }
    switch (lane) {
        case LANE_FLOAT: return convert_to(tile, static_cast<float*>(out));
        case LANE_DOUBLE: return convert_to(tile, static_cast<double*>(out));
        case LANE_LONG_DOUBLE: return convert_to(tile, static_cast<long double*>(out));
        case LANE_INTEGER: return convert_to(tile, static_cast<uint64_t*>(out));
    }
}

}  // namespace

const ConvertFunctions* convert_loops() {
    static constexpr ConvertFunctions loops = {convert_tile};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
