// Implements min_plus_api.h. Nothing is packed, so a product with one row costs only its terms.
#include "min_plus_api.h"
#include "reduce.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using V = Vec<double>;
constexpr int kStep = kLanes<V>;
// A tile keeps its minima in half of the registers.
constexpr int kTileRows = 4, kTileWidth = kRegisters / 2 / kTileRows;

MATHOPS_INLINE double* at(Matrix matrix, Size row, Size column) {
    return matrix.data + row * matrix.row_step + column * matrix.column_step;
}

// `Rows` rows from i, by `Width` vectors of columns from the cursor.
template <int Rows, int Width, class Cursor>
MATHOPS_INLINE void row_tile(Matrix out, Matrix a, Matrix b, Size i, Cursor cursor, Size depth) {
    V least[Rows][Width];
    MATHOPS_UNROLL
    for (int r = 0; r < Rows; ++r) {
        MATHOPS_UNROLL
        for (int c = 0; c < Width; ++c) least[r][c] = cursor.read(at(out, i + r, 0) + c * kStep);
    }
    for (Size k = 0; k < depth; ++k) {
        V right[Width];
        MATHOPS_UNROLL
        for (int c = 0; c < Width; ++c) right[c] = cursor.read(at(b, k, 0) + c * kStep);
        MATHOPS_UNROLL
        for (int r = 0; r < Rows; ++r) {
            const V left = splat<V>(*at(a, i + r, k));
            MATHOPS_UNROLL
            for (int c = 0; c < Width; ++c) least[r][c] = minimum(left + right[c], least[r][c]);
        }
    }
    MATHOPS_UNROLL
    for (int r = 0; r < Rows; ++r) {
        MATHOPS_UNROLL
        for (int c = 0; c < Width; ++c) cursor.write(at(out, i + r, 0) + c * kStep, least[r][c]);
    }
}

template <int Width, class Cursor>
MATHOPS_INLINE void row_tiles(Matrix out, Matrix a, Matrix b, Size rows, Cursor cursor,
                              Size depth) {
    Size i = 0;
    for (; i + kTileRows <= rows; i += kTileRows) {
        row_tile<kTileRows, Width>(out, a, b, i, cursor, depth);
    }
    for (; i < rows; ++i) row_tile<1, Width>(out, a, b, i, cursor, depth);
}

void along_rows(Matrix out, Matrix a, Matrix b, Size rows, Size columns, Size depth) {
    constexpr Size width = kTileWidth * kStep;
    Size j = 0;
    for (; j + width <= columns; j += width) {
        row_tiles<kTileWidth>(out, a, b, rows, WholeVector<double>{j}, depth);
    }
    for_vectors<double>(j, columns, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        row_tiles<1>(out, a, b, rows, cursor, depth);
    });
}

// `Rows` rows from i, by `Width` columns from j. The lanes share the depth.
template <int Rows, int Width>
MATHOPS_INLINE void depth_tile(Matrix out, Matrix a, Matrix b, Size i, Size j, Size depth) {
    V least[Rows][Width];
    MATHOPS_UNROLL
    for (int r = 0; r < Rows; ++r) {
        MATHOPS_UNROLL
        for (int c = 0; c < Width; ++c) least[r][c] = splat<V>(*at(out, i + r, j + c));
    }
    for_vectors<double>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        V right[Width];
        MATHOPS_UNROLL
        for (int c = 0; c < Width; ++c) {
            right[c] = cursor.keep(cursor.read(at(b, 0, j + c)), splat<V>(kInfinity<double>));
        }
        MATHOPS_UNROLL
        for (int r = 0; r < Rows; ++r) {
            const V left = cursor.read(at(a, i + r, 0));
            MATHOPS_UNROLL
            for (int c = 0; c < Width; ++c) least[r][c] = minimum(left + right[c], least[r][c]);
        }
    });
    MATHOPS_UNROLL
    for (int r = 0; r < Rows; ++r) {
        MATHOPS_UNROLL
        for (int c = 0; c < Width; ++c) {
            *at(out, i + r, j + c) = lane(merge_lanes<Min>(least[r][c]), 0);
        }
    }
}

template <int Width>
MATHOPS_INLINE void depth_tiles(Matrix out, Matrix a, Matrix b, Size rows, Size j, Size depth) {
    Size i = 0;
    for (; i + kTileRows <= rows; i += kTileRows) {
        depth_tile<kTileRows, Width>(out, a, b, i, j, depth);
    }
    for (; i < rows; ++i) depth_tile<1, Width>(out, a, b, i, j, depth);
}

void along_depth(Matrix out, Matrix a, Matrix b, Size rows, Size columns, Size depth) {
    Size j = 0;
    for (; j + kTileWidth <= columns; j += kTileWidth) {
        depth_tiles<kTileWidth>(out, a, b, rows, j, depth);
    }
    for (; j < columns; ++j) depth_tiles<1>(out, a, b, rows, j, depth);
}

}  // namespace

const MinPlusFunctions* min_plus_loops() {
    static constexpr MinPlusFunctions table = {along_rows, along_depth};
    return &table;
}

}  // namespace mathops::MATHOPS_TARGET
