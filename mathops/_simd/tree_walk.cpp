// Measures a packet of queries against the k-d tree's boxes and points.
#include "distance/cores.hpp"
#include "distance/finish.hpp"
#include "tree_lanes.hpp"
#include "widen.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using V = Vec<double>;
constexpr int kWide = kLanes<V>;

// How the gaps of the columns make up a rough sum.
template <RoughNorm Norm, RoughGap Kind> struct Rough {
    const Space& space;

    MATHOPS_INLINE V add(V sum, V gap, Size column) const {
        if constexpr (Kind != PLAIN_GAP) gap *= space.scale[column];
        if constexpr (Norm == SUM_OF_SQUARES) return multiply_add(gap, gap, sum);
        else if constexpr (Norm == SUM_OF_SIZES) return sum + absolute(gap);
        else return larger_size(sum, gap);
    }
    // The way round the box, by two distances to the wall, which do not cancel.
    MATHOPS_INLINE V around(V query, V size, Size column) const {
        return (space.half_box[column] - absolute(query)) + (space.half_box[column] - size);
    }
    MATHOPS_INLINE V add_point(V sum, V query, V point, Size column) const {
        V gap = query - point;
        if constexpr (Kind == PERIODIC_GAP) {
            gap = minimum(around(query, absolute(point), column), absolute(gap));
        }
        return add(sum, gap, column);
    }
    MATHOPS_INLINE V add_box(V sum, V query, const double* ends, Size column) const {
        V gap = query - minimum(maximum(query, splat<V>(ends[0])), splat<V>(ends[1]));
        if constexpr (Kind == PERIODIC_GAP) {
            const V largest = splat<V>(maximum(-ends[0], ends[1]));
            gap = minimum(around(query, largest, column), absolute(gap));
        }
        return add(sum, gap, column);
    }
};

template <RoughNorm Norm, RoughGap Kind>
Fork fork(const Space* space, const Packet* packet, const double* boxes, Lanes* bounds) {
    const Rough<Norm, Kind> rough{*space};
    const Size width = space->width;
    unsigned first_open = 0, second_open = 0, first_nearer = 0, second_nearer = 0;
    for (Size at = 0; at < packet->count; at += kWide) {
        V first = splat<V>(kRoughFloor), second = first;
        for (Size c = 0; c < width; ++c) {
            const V query = load(packet->coordinates[c].of + at);
            first = rough.add_box(first, query, boxes + 2 * c, c);
            second = rough.add_box(second, query, boxes + 2 * (width + c), c);
        }
        store(bounds[0].of + at, first);
        store(bounds[1].of + at, second);
        const V limit = load(packet->limits.of + at);
        first_open |= lanes_at_most(first, limit) << at;
        second_open |= lanes_at_most(second, limit) << at;
        first_nearer |= lanes_below(first, second) << at;
        second_nearer |= lanes_below(second, first) << at;
    }
    const int near =
        count_bits(second_nearer & second_open) > count_bits(first_nearer & first_open);
    const unsigned exchange = (first_open ^ second_open) & -unsigned(near);  // without a branch
    return {uint16_t(first_open ^ exchange), uint16_t(second_open ^ exchange), near};
}

unsigned open_lanes(const Packet* packet, const Lanes* bounds) {
    unsigned open = 0;
    for (Size at = 0; at < packet->count; at += kWide) {
        open |= lanes_at_most(load(bounds->of + at), load(packet->limits.of + at)) << at;
    }
    return open;
}

// Each key sinks through the slots, and takes along whichever of the two is larger.
void enter(const Shortlist& list, Size at, V* keys, Size count, V least) {
    for (Size first = 0; first < list.slots; first += kSlotGroup) {
        Lanes* const slots = list.keys + first;
        if (!lanes_below(least, load(slots[kSlotGroup - 1].of + at))) continue;
        V kept[kSlotGroup];
        MATHOPS_UNROLL
        for (int s = 0; s < kSlotGroup; ++s) kept[s] = load(slots[s].of + at);
        for (Size i = 0; i < count; ++i) {
            V key = keys[i];
            MATHOPS_UNROLL
            for (int s = 0; s < kSlotGroup; ++s) {
                const V smaller = minimum(kept[s], key);
                key = maximum(kept[s], key);
                kept[s] = smaller;
            }
            keys[i] = key;
        }
        MATHOPS_UNROLL
        for (int s = 0; s < kSlotGroup; ++s) store(slots[s].of + at, kept[s]);
    }
}

// Drop the keys of rows outside the mask, empty the lanes with a row's label, and count the rest.
Size keep_allowed(const Filter& filter, const Shortlist& list, Size at, V* keys, Size count) {
    Size kept = 0;
    for (Size i = 0; i < count; ++i) {
        const int32_t row = filter.rows[bit_cast<uint64_t>(lane(keys[i], 0)) & list.position_mask];
        keys[kept] = keys[i];
        if (filter.labels) {
            const auto is_same = load(filter.lane_labels + at) == filter.labels[row];
            keys[kept] = is_same ? splat<V>(kInfinity<double>) : keys[kept];
        }
        kept += !filter.mask || filter.mask[row];
    }
    return kept;
}

template <RoughNorm Norm> MATHOPS_INLINE V limit_of(const Shortlist& list, Size at) {
    const V sum = load(list.keys[list.wanted - 1].of + at);
    if constexpr (Norm != SUM_OF_SQUARES) return sum * list.ratio + list.pad;
    if (list.pad == 0) return sum * (list.ratio * list.ratio);
    const V length = square_root(sum) * list.ratio + list.pad;
    return length * length;
}

// Lanes hold different queries.
template <class T, RoughNorm Norm, RoughGap Kind>
void offer(const Space* space, Packet* packet, unsigned lanes, Span span, const Shortlist* list) {
    constexpr int together = 4, run = 32;
    using Bits = Unsigned<V>;
    const Rough<Norm, Kind> rough{*space};
    const uint64_t sum_mask = ~list->position_mask;
    for (Size at = 0; lanes; at += kWide, lanes >>= kWide) {
        if (!(lanes & first_bits(kWide))) continue;
        for (Size start = span.start; start < span.stop; start += run) {
            const Size stop = minimum<Size>(start + run, span.stop);
            const V limit = load(packet->limits.of + at);
            V keys[run + 1], least = splat<V>(kInfinity<double>);
            Size count = 0;
            Bits positions = splat<Bits>(start);
            for (Size position = start; position < stop; position += together) {
                V sums[together];
                MATHOPS_UNROLL
                for (V& sum : sums) sum = splat<V>(kRoughFloor);
                const T* points = static_cast<const T*>(space->points) + position;
                for (Size c = 0; c < space->width; ++c, points += space->stride) {
                    const V query = load(packet->coordinates[c].of + at);
                    MATHOPS_UNROLL
                    for (int i = 0; i < together; ++i) {
                        sums[i] = rough.add_point(sums[i], query, splat<V>(points[i]), c);
                    }
                }
                MATHOPS_UNROLL
                for (int i = 0; i < together; ++i) {
                    // An infinite sum would become a NaN.
                    const Bits sum = bit_cast<Bits>(minimum(sums[i], splat<V>(kLargest<double>)));
                    keys[count] = bit_cast<V>((sum & sum_mask) | positions);
                    positions += 1;
                    count += (lanes_at_most(sums[i], limit) != 0) & (position + i < stop);
                }
            }
            if (packet->filter) count = keep_allowed(*packet->filter, *list, at, keys, count);
            if (!count) continue;
            for (Size i = 0; list->slots > 4 * kSlotGroup && i < count; ++i) {
                least = minimum(least, keys[i]);
            }
            // Looking for slots to pass over pays only in a long list.
            enter(*list, at, keys, count, list->slots > 4 * kSlotGroup ? least : V{});
            const V lowered = maximum(limit_of<Norm>(*list, at), splat<V>(list->lowest_limit));
            store(packet->limits.of + at, minimum(lowered, limit));
        }
    }
}

MATHOPS_INLINE Size append_positions(unsigned bits, int32_t start, int32_t* list) {
#if MATHOPS_COMPRESS
    Size count = 0;
    I32 all;
    MATHOPS_UNROLL
    for (int i = 0; i < kLanes<I32>; ++i) all[i] = i;
    MATHOPS_UNROLL
    for (int first = 0; first < kTreePadding; first += kLanes<I32>, bits >>= kLanes<I32>) {
        store(list + count, compress(bits, all + (start + first)));
        count += count_bits(bits & first_bits(kLanes<I32>));
    }
    return count;
#else
    Size count = 0;
    for (; bits; bits &= bits - 1) list[count++] = start + lowest_bit(bits);
    return count;
#endif
}

// Lanes hold different points. `add(sum, points, column)` adds a column to their rough sums.
template <class T, class Add>
MATHOPS_INLINE Size scan_spans(const Space& space, const Span* spans, Size span_count, double limit,
                               int32_t* positions, V* largest, Add add) {
    constexpr int together = kWide == 8 ? 2 : 4;
    static_assert(together * kWide <= kTreePadding);
    Size count = 0;
    for (const Span* span = spans; span < spans + span_count; ++span) {
        for (Size start = span->start, stop = span->stop; start < stop; start += together * kWide) {
            V sums[together];
            MATHOPS_UNROLL
            for (V& sum : sums) sum = splat<V>(kRoughFloor);
            const T* points = static_cast<const T*>(space.points) + start;
            Size c = 0;
            do {
                MATHOPS_UNROLL
                for (int i = 0; i < together; ++i) {
                    sums[i] = add(sums[i], load_as_double(points + i * kWide), c);
                }
                points += space.stride;
            } while (++c < space.width);
            unsigned open = 0;
            MATHOPS_UNROLL
            for (int i = 0; i < together; ++i) {
                open |= lanes_at_most(sums[i], splat<V>(limit)) << i * kWide;
                if (largest) *largest = sums[i] <= limit ? maximum(*largest, sums[i]) : *largest;
            }
            open &= first_bits(stop - start);
            count += append_positions(open, int32_t(start), positions + count);
        }
    }
    return count;
}

template <class T, RoughNorm Norm, RoughGap Kind>
Size scan(const Space* space, const Packet* packet, Size lane, const Span* spans, Size span_count,
          double sure, int32_t* positions, bool* is_sure) {
    const Space own = *space;  // the stores could otherwise be to it
    const Rough<Norm, Kind> rough{own};
    V largest{};
    const Size count = scan_spans<T>(
        own, spans, span_count, packet->limits.of[lane], positions, &largest,
        [&](V sum, V points, Size c) MATHOPS_INLINE_LAMBDA {
            return rough.add_point(sum, splat<V>(packet->coordinates[c].of[lane]), points, c);
        });
    *is_sure = !lanes_below(splat<V>(sure), largest);
    return count;
}

template <class T, RoughNorm Norm, RoughGap Kind>
Size scan_box(const Space* space, const double* box, double limit, const Span* spans,
              Size span_count, int32_t* positions) {
    const Space own = *space;
    const Rough<Norm, Kind> rough{own};
    return scan_spans<T>(own, spans, span_count, limit, positions, nullptr,
                         [&](V sum, V points, Size c) MATHOPS_INLINE_LAMBDA {
                             return rough.add_box(sum, points, box + 2 * c, c);
                         });
}

// Lanes from `count` on are copies of the first. Single loads beat the CPUs' gather instructions.
template <class T>
MATHOPS_INLINE Vec<T> gather(const T* column, const int32_t* positions, Size count) {
    Vec<T> x = splat<Vec<T>>(column[positions[0]]);
#if MATHOPS_VECTORS
    MATHOPS_UNROLL
    for (int i = 1; i < kLanes<Vec<T>>; ++i) x[i] = column[positions[i < count ? i : 0]];
#else
    (void)count;
#endif
    return x;
}

template <class T>
void copy_points(const Space* from, const int32_t* positions, Size count, void* to, Size stride) {
    for (Size c = 0; c < from->width; ++c) {
        const T* const column = static_cast<const T*>(from->points) + c * from->stride;
        T* const copy = static_cast<T*>(to) + c * stride;
        for (Size at = 0; at < count; at += kLanes<Vec<T>>) {
            store(copy + at, gather(column, positions + at, count - at));
        }
    }
}

// A column of one query, or of the lanes from `at` on. These do not pass through an array: GCC
// fills that in halves, and a load of the whole must then wait for both stores.
template <class T> MATHOPS_INLINE Vec<T> query_column(const Lanes& column, Size query, Size at) {
    if (query != kEachLane) return splat<Vec<T>>(T(column.of[query]));
    Vec<T> x = splat<Vec<T>>(T(column.of[at]));
#if MATHOPS_VECTORS
    MATHOPS_UNROLL
    for (int i = 1; i < kLanes<Vec<T>>; ++i) x[i] = T(column.of[at + i]);
#endif
    return x;
}

template <class T, RoughNorm Norm>
using TermOf = std::conditional_t<
    Norm == SUM_OF_SQUARES, Square<T>,
    std::conditional_t<Norm == SUM_OF_SIZES, Absolute<T>, Extreme<T, Max>>>;

template <class T, class TermType, Gap Kind>
bool score(const Space* space, const NormFormula* formula, const Packet* packet, Size query,
           const int32_t* positions, Size count, double* distances) {
    using Narrow = Vec<T>;
    DistanceParams params{};
    params.unit_weight = 1;
    const Norm<T, TermType, Kind> core(params);
    const Columns<T> columns(params, {formula->weights, formula->half_box, nullptr});
    const Narrow lowest = splat<Narrow>(T(formula->lowest_sum));
    bool is_complete = true;
    for (Size at = 0; at < count; at += kLanes<Narrow>) {
        Sums<Narrow, 1> sums{};
        unsigned differs = 0;
        const T* points = static_cast<const T*>(space->points);
        for (Size c = 0; c < space->width; ++c, points += space->stride) {
            const Narrow a = query_column<T>(packet->coordinates[c], query, at);
            const Narrow b = gather(points, positions + at, count - at);
            core.step(sums, a, b, columns.read(OneColumn<T>{c}));
            differs |= lanes_below(Narrow{}, absolute(a - b));
        }
        T values[kLanes<Narrow>];
        store(values, formula->takes_root ? square_root(sums[0]) : sums[0]);
        for (int i = 0; i < kLanes<Narrow>; i += kWide) {
            store(distances + at + i, load_as_double(values + i));
        }
        unsigned doubts = (lanes_below(sums[0], lowest) & differs) |
                          lanes_below(splat<Narrow>(kLargest<T>), sums[0]);
        for (; doubts; doubts &= doubts - 1) {
            distances[at + lowest_bit(doubts)] = kNaN<double>;
            is_complete = false;
        }
    }
    return is_complete;
}

// Store the lanes whose bits are set, as float64, and return their number.
template <class T> MATHOPS_INLINE Size append_values(unsigned bits, Vec<T> all, double* list) {
    T values[kLanes<Vec<T>>];
#if MATHOPS_COMPRESS
    store(values, compress(bits, all));
    MATHOPS_UNROLL
    for (int i = 0; i < kLanes<Vec<T>>; i += kWide) store(list + i, load_as_double(values + i));
    return count_bits(bits);
#else
    Size count = 0;
    store(values, all);
    for (; bits; bits &= bits - 1) list[count++] = values[lowest_bit(bits)];
    return count;
#endif
}

// The root of a float32 is the same whether it is taken in float64 and then rounded, or at once.
template <class T> void take_roots(double* sums, Size count) {
    for (Size at = 0; at < count; at += kWide) store(sums + at, square_root(load(sums + at)));
    if constexpr (sizeof(T) < sizeof(double)) {
        for (Size at = 0; at < count; ++at) sums[at] = T(sums[at]);
    }
}

template <class T, class TermType, Gap Kind>
Size score_spans(const Space* space, const NormFormula* formula, const Packet* packet, Size query,
                 const Span* spans, Size span_count, double reach, double* distances) {
    using Narrow = Vec<T>;
    constexpr int lanes = kLanes<Narrow>, together = kTreePadding / lanes < 2 ? 1 : 2;
    DistanceParams params{};
    params.unit_weight = 1;
    const Norm<T, TermType, Kind> core(params);
    const Columns<T> columns(params, {formula->weights, formula->half_box, nullptr});
    const double highest = (formula->takes_root ? reach * reach : reach) * (1 + 8 * kEpsilon<T>);
    if (!(highest >= formula->lowest_sum && highest < kLargest<T> / 2)) return -1;
    const Narrow lowest = splat<Narrow>(T(formula->lowest_sum)), limit = splat<Narrow>(T(highest));
    const Space own = *space;  // the stores could otherwise be to it
    Size count = 0;
    for (const Span* span = spans; span < spans + span_count; ++span) {
        for (Size start = span->start, stop = span->stop; start < stop; start += together * lanes) {
            Sums<Narrow, 1> sums[together] = {};
            const T* points = static_cast<const T*>(own.points) + start;
            for (Size c = 0; c < own.width; ++c, points += own.stride) {
                const Narrow a = splat<Narrow>(T(packet->coordinates[c].of[query]));
                const Column<Narrow> column = columns.read(OneColumn<T>{c});
                MATHOPS_UNROLL
                for (int i = 0; i < together; ++i) {
                    core.step(sums[i], a, load(points + i * lanes), column);
                }
            }
            MATHOPS_UNROLL
            for (int i = 0; i < together; ++i) {
                const unsigned inside = first_bits(stop - start) >> i * lanes;
                const unsigned near = lanes_at_most(sums[i][0], limit) & inside;
                if (lanes_below(sums[i][0], lowest) & near) return -1;
                count += append_values<T>(near, sums[i][0], distances + count);
            }
        }
    }
    if (formula->takes_root) take_roots<T>(distances, count);
    return count;
}

void score_arcs(const Space* space, const Packet* packet, Size query, const int32_t* positions,
                Size count, double* distances) {
    const DistanceParams params{};
    const Chords<double> core(params);
    const ArcValue<double> value(params);
    for (Size at = 0; at < count; at += kWide) {
        Sums<V, 2> sums{};
        const double* points = static_cast<const double*>(space->points);
        for (Size c = 0; c < 3; ++c, points += space->stride) {
            const V a = query_column<double>(packet->coordinates[c], query, at);
            core.step(sums, a, gather(points, positions + at, count - at), Column<V>{});
        }
        store(distances + at, value({sums[0], sums[1]}));
    }
}

void rank(const int32_t* numbers, Size count, int32_t* ranks) {
    using Whole = Vec<int32_t>;
    for (Size at = 0; at < count; at += kLanes<Whole>) {
        const Whole own = load(numbers + at);
        Whole smaller{};
        for (Size i = 0; i < count; ++i) smaller = numbers[i] < own ? smaller + 1 : smaller;
        store(ranks + at, smaller);
    }
}

template <class T, RoughNorm Norm, RoughGap Kind> constexpr WalkFunctions walk_functions() {
    constexpr Gap gap = Kind == PERIODIC_GAP ? GAP_PERIODIC : GAP_PLAIN;
    return {fork<Norm, Kind>,
            open_lanes,
            offer<T, Norm, Kind>,
            scan<T, Norm, Kind>,
            scan_box<T, Norm, Kind>,
            copy_points<T>,
            score<T, TermOf<T, Norm>, gap>,
            score_spans<T, TermOf<T, Norm>, gap>,
            score_arcs,
            rank};
}

template <class T, RoughNorm Norm> constexpr void fill(WalkFunctions (&by_norm)[3][3]) {
    by_norm[Norm][PLAIN_GAP] = walk_functions<T, Norm, PLAIN_GAP>();
    by_norm[Norm][SCALED_GAP] = walk_functions<T, Norm, SCALED_GAP>();
    by_norm[Norm][PERIODIC_GAP] = walk_functions<T, Norm, PERIODIC_GAP>();
}

template <class T> constexpr void fill(WalkFunctions (&by_norm)[3][3]) {
    fill<T, SUM_OF_SQUARES>(by_norm);
    fill<T, SUM_OF_SIZES>(by_norm);
    fill<T, LARGEST_SIZE>(by_norm);
}

constexpr TreeWalkTable make_table() {
    TreeWalkTable table{};
    fill<float>(table.by[FLOAT32]);
    fill<double>(table.by[FLOAT64]);
    return table;
}

}  // namespace

const TreeWalkTable* tree_walk_loops() {
    static constexpr TreeWalkTable table = make_table();
    return &table;
}

}  // namespace mathops::MATHOPS_TARGET
