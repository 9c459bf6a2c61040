// The loops that run a core: the register tile, its packing, and the row loop.
#pragma once

#include "cores.hpp"
#include "lookahead.hpp"

namespace mathops::MATHOPS_TARGET {

// A tile's columns that take about as long as one cache line takes to come from memory.
constexpr Size kColumnsPerLine = 3;

// Reads part of a row as the tile is to see it: centred and scaled, if the plan asks for that.
template <class T> struct RowReader {
    const T* centre;
    const T* scale;

    RowReader(const DistanceParams& params, Size first)
        : centre(params.centre ? static_cast<const T*>(params.centre) + first : nullptr),
          scale(params.column_scale ? static_cast<const T*>(params.column_scale) + first
                                    : nullptr) {}

    template <class Cursor> MATHOPS_INLINE Vec<T> operator()(const T* row, Cursor cursor) const {
        Vec<T> x = cursor.read(row);
        if (centre) x -= cursor.read(centre);
        if (scale) x *= cursor.read(scale);
        return x;
    }
};

// A short strip or panel is filled up with its last row, which cannot be slow to compute with
// unless real pairs are.
template <class T>
void stage(const DistanceParams* params, Strided rows, Size count, Size first, Size depth,
           void* staged) {
    const RowReader<T> read(*params, first);
    const T* data = static_cast<const T*>(rows.data) + first;
    for_vectors<T>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        MATHOPS_UNROLL
        for (Size r = 0; r < kStripRows; ++r) {
            const T* row = data + minimum(r, count - 1) * rows.stride;
            store(static_cast<T*>(staged) + r * kStagedStride + cursor.at, read(row, cursor));
        }
    });
}

template <class T>
void pack(const DistanceParams* params, Strided rows, Size count, Size first, Size depth,
          Size panel_width, void* packed) {
    using V = Vec<T>;
    constexpr int lanes = kLanes<V>;
    const RowReader<T> read(*params, first);
    const T* data = static_cast<const T*>(rows.data) + first;
    for (Size start = 0; start < count; start += panel_width) {
        for (Size offset = 0; offset < panel_width; offset += lanes) {
            T* panel = static_cast<T*>(packed) + start * depth + offset;
            for_vectors<T>(0, depth, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
                V square[lanes];
                MATHOPS_UNROLL
                for (int r = 0; r < lanes; ++r) {
                    const T* row = data + minimum(start + offset + r, count - 1) * rows.stride;
                    square[r] = read(row, cursor);
                }
                transpose(square);
                MATHOPS_UNROLL
                for (int k = 0; k < lanes; ++k) {
                    if (k < cursor.count) store(panel + (cursor.at + k) * panel_width, square[k]);
                }
            });
        }
    }
}

// Columns [start, stop) of kTileRows staged rows against one panel.
template <class C, class T = typename C::Scalar>
MATHOPS_INLINE void tile(const C& core, const Columns<T>& columns, const T* staged, const T* panel,
                         Size first, Size start, Size stop, T* out, Size stride, Size plane) {
    using V = Vec<T>;
    using Reduction = typename C::Reduction;
    constexpr int rows = C::kTileRows, vectors = C::kTileVectors, lanes = kLanes<V>;

    typename C::Totals sums[rows][vectors];
    MATHOPS_UNROLL
    for (int r = 0; r < rows; ++r) {
        MATHOPS_UNROLL
        for (int v = 0; v < vectors; ++v) sums[r][v] = empty_sums<Reduction, V, C::kSums>();
    }
    for (Size k = start; k < stop; ++k) {
        const Column<V> column = columns.read(OneColumn<T>{first + k});
        V b[vectors];
        MATHOPS_UNROLL
        for (int v = 0; v < vectors; ++v) b[v] = load(panel + (k * vectors + v) * lanes);
        MATHOPS_UNROLL
        for (int r = 0; r < rows; ++r) {
            const V a = splat<V>(staged[r * kStagedStride + k]);
            MATHOPS_UNROLL
            for (int v = 0; v < vectors; ++v) core.step(sums[r][v], a, b[v], column);
        }
    }
    auto write = [&](auto combine) MATHOPS_INLINE_LAMBDA {
        MATHOPS_UNROLL
        for (int r = 0; r < rows; ++r, out += stride) {
            MATHOPS_UNROLL
            for (int v = 0; v < vectors; ++v) {
                MATHOPS_UNROLL
                for (int i = 0; i < C::kSums; ++i) {
                    T* place = out + i * plane + v * lanes;
                    store(place, combine(place, C::close(sums[r][v][i])));
                }
            }
        }
    };
    if (start == 0) write([](const T*, V run) MATHOPS_INLINE_LAMBDA { return run; });
    else
        write([](const T* sum, V run)
                  MATHOPS_INLINE_LAMBDA { return Reduction::merge(load(sum), run); });
}

template <class C> constexpr Size kPanelWidth = C::kTileVectors * kLanes<typename C::V>;

template <class C>
void strip(const DistanceParams* params, ColumnData data, const void* staged, Size count_a,
           const void* packed, Size count_b, Size first, Size depth, SumsView sums,
           Patch* upcoming) {
    using T = typename C::Scalar;
    const C core(*params);
    const Columns<T> columns(*params, data);
    for (Size j = 0; j < count_b; j += kPanelWidth<C>) {
        const T* panel = static_cast<const T*>(packed) + j * depth;
        for (Size start = 0; start < depth; start += C::kRunLength) {
            const Size stop = minimum(start + C::kRunLength, depth);
            if (depth > kNarrowDepth) request_upcoming(upcoming, (stop - start) / kColumnsPerLine);
            for (Size i = 0; i < count_a; i += C::kTileRows) {
                const T* rows = static_cast<const T*>(staged) + i * kStagedStride;
                T* out = static_cast<T*>(sums.data) + i * sums.stride + j;
                tile(core, columns, rows, panel, first, start, stop, out, sums.stride, sums.plane);
            }
        }
    }
}

template <class T, class Reduction>
void fold(void* totals, void* carries, const void* sums, Size count) {
    for_vectors<T>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        Vec<T> total = cursor.read(static_cast<T*>(totals));
        Vec<T> carry = cursor.read(static_cast<T*>(carries));
        Reduction::fold(total, carry, cursor.read(static_cast<const T*>(sums)));
        cursor.write(static_cast<T*>(totals), total);
        cursor.write(static_cast<T*>(carries), carry);
    });
}

// The sums of one pair, `plane` apart.
template <class C, class T = typename C::Scalar>
MATHOPS_COMPILED_ONCE void sum_pair(const C& core, const Columns<T>& columns, const T* a,
                                    const T* b, Size depth, T* out, Size plane) {
    const auto totals = reduce<T, typename C::Reduction, C::kSums, C>(
        depth, [&](auto& sums, auto cursor) MATHOPS_INLINE_LAMBDA {
            core.step(sums, cursor.read(a), cursor.read(b), columns.read(cursor));
        });
    for (int i = 0; i < C::kSums; ++i) out[i * plane] = lane(totals[i], 0);
}

// The same bits for one row against four, which share its loads and hide each other's latency.
template <class C, class T = typename C::Scalar>
MATHOPS_INLINE void sum_four_pairs(const C& core, const Columns<T>& columns, const T* a,
                                   const T* const (&b)[4], Size depth, T* out) {
    const auto totals = reduce_by_lane<T, typename C::Reduction, 4, C>(
        depth, [&](auto& sums, auto cursor) MATHOPS_INLINE_LAMBDA {
            const Vec<T> shared = cursor.read(a);
            const Column<Vec<T>> column = columns.read(cursor);
            MATHOPS_UNROLL
            for (int i = 0; i < 4; ++i) {
                typename C::Totals own{{sums[i]}};
                core.step(own, shared, cursor.read(b[i]), column);
                sums[i] = own[0];
            }
        });
    merge_four<typename C::Reduction>(totals, out);
}

// Lanes hold different pairs, so the sums have the same bits as the tile's.
template <class C, class T = typename C::Scalar>
MATHOPS_INLINE void paired_narrow(const DistanceParams* params, const Columns<T>& columns,
                                  Strided a, Strided b, Size count, Size depth, SumsView view) {
    using V = Vec<T>;
    const C core(*params);
    V packed_a[kNarrowDepth], packed_b[kNarrowDepth];
    for (Size at = 0; at < count; at += kLanes<V>) {
        const PartialVector<T> pairs{at, minimum<Size>(count - at, kLanes<V>)};
        auto pack_rows = [&](Strided rows, V* packed) {
            const T* data = static_cast<const T*>(rows.data);
            if (depth == 1 && rows.stride == 1) {
                packed[0] = pairs.read(data);
            } else if (rows.stride || at == 0) {
                rows.data = data + at * rows.stride;
                pack<T>(params, rows, pairs.count, 0, depth, kLanes<V>, packed);
            }
        };
        pack_rows(a, packed_a);
        pack_rows(b, packed_b);
        auto sums = empty_sums<typename C::Reduction, V, C::kSums>();
        for (Size k = 0; k < depth; ++k) {
            core.step(sums, packed_a[k], packed_b[k], columns.read(OneColumn<T>{k}));
        }
        for (int i = 0; i < C::kSums; ++i) {
            pairs.write(static_cast<T*>(view.data) + i * view.plane, C::close(sums[i]));
        }
    }
}

template <class C>
void paired(const DistanceParams* params, ColumnData data, Strided a, Strided b,
            const int64_t* listed, Size count, Size depth, SumsView sums) {
    using T = typename C::Scalar;
    const C core(*params);
    const Columns<T> columns(*params, data);
    if (depth <= kNarrowDepth) return paired_narrow<C>(params, columns, a, b, count, depth, sums);
    const T* const first_a = static_cast<const T*>(a.data);
    T* const out = static_cast<T*>(sums.data);
    auto row_b = [=](Size j) MATHOPS_INLINE_LAMBDA {
        return static_cast<const T*>(b.data) + (listed ? listed[j] : j) * b.stride;
    };
    Size j = 0;
    if constexpr (C::kIsLarge && kIsVector<Vec<T>>) {
        for (; a.stride == 0 && j + 4 <= count; j += 4) {
            const T* const four[] = {row_b(j), row_b(j + 1), row_b(j + 2), row_b(j + 3)};
            sum_four_pairs(core, columns, first_a, four, depth, out + j);
        }
    }
    for (; j < count; ++j) {
        sum_pair(core, columns, first_a + j * a.stride, row_b(j), depth, out + j, sums.plane);
    }
}

template <class C> constexpr CoreKernel core_kernel() {
    using T = typename C::Scalar;
    CoreKernel kernel{C::kSums, kPanelWidth<C>, stage<T>, pack<T>, nullptr,
                      fold<T, typename C::Reduction>, paired<C>};
    if constexpr (C::kHasTile) kernel.strip = strip<C>;
    return kernel;
}

}  // namespace mathops::MATHOPS_TARGET
