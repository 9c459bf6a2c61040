// The rule |a - b| <= atol + rtol |b|, a vector at a time. Sets of lanes are kept as bits.
#include "close_api.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

template <class V> constexpr unsigned kAllLanes = (1u << kLanes<V>) - 1;

// Reads the same `count` <= lanes entries of each operand.
struct Reader {
    const Operand* operands;
    Size at, count;

    template <class T> MATHOPS_INLINE Vec<T> read(Role role) const {
        const T* values = static_cast<const T*>(operands[role].values);
        values += operands[role].is_constant ? 0 : at;
        return count == kLanes<Vec<T>> ? load(values) : load_first(values, count);
    }
};

template <class V> struct Measures { V gap, size, bound; };

template <class V> struct Verdict {
    Measures<V> measures;
    unsigned close;
    unsigned has_nan = 0, is_finite = kAllLanes<V>;
    unsigned is_shrunk = 0;  // measured after dividing by kShrink
};

// Enough that neither a difference nor its complex magnitude overflows.
constexpr int kShrink = 4;

template <class V> MATHOPS_INLINE auto is_finite(V x) {
    return absolute(x) <= kLargest<Element<V>>;
}

// Under a finite bound, the gap and so both operands are finite too.
template <class V> MATHOPS_INLINE unsigned plainly_close(Measures<V> m) {
    return lanes_at_most(m.gap, m.bound) & lanes_at_most(m.bound, splat<V>(kLargest<Element<V>>));
}

// Adding a number whose last bit is the one to keep rounds off the bits below it.
template <class V> MATHOPS_INLINE V round_to(V x, Precision precision) {
    constexpr uint64_t exponent_bits = uint64_t(0x7ff) << 52;
    constexpr double largest = 0x1p960;  // keeps the rounder finite
    V size = maximum(absolute(x), splat<V>(precision.smallest_normal));
    size = minimum(size, splat<V>(largest));
    const V rounder = bit_cast<V>(bit_cast<Unsigned<V>>(size) & exponent_bits) * precision.rounder;
    return (x + rounder) - rounder;
}

// NumPy's formula for a complex magnitude, whose squares cannot overflow. It keeps a NaN.
template <class V> MATHOPS_INLINE V magnitude(V real, V imag) {
    const V x = absolute(real), y = absolute(imag), one = splat<V>(1);
    const V larger = maximum(x, y), ratio = minimum(y, x) / (larger == 0 ? one : larger);
    return larger * square_root(multiply_add(ratio, ratio, one));
}

// The usual call has two real arrays that are close, under two scalar tolerances. Count such
// entries at the start, with one branch for several vectors.
template <class T> MATHOPS_INLINE Size skip_close(const Operand* operands, Size count) {
    using V = Vec<T>;
    constexpr Size vectors = 4;
    const auto values = [&](Role role) { return static_cast<const T*>(operands[role].values); };
    const T *a = values(ROLE_A), *b = values(ROLE_B);
    const V rtol = load(values(ROLE_RTOL)), atol = load(values(ROLE_ATOL));
    Size at = 0;
    for (; at + vectors * kLanes<V> <= count; at += vectors * kLanes<V>) {
        unsigned close = kAllLanes<V>;
        MATHOPS_UNROLL
        for (Size i = 0; i < vectors; ++i) {
            const V x = load(a + at + i * kLanes<V>), y = load(b + at + i * kLanes<V>);
            close &= plainly_close<V>({absolute(x - y), absolute(y), atol + rtol * absolute(y)});
        }
        if (close != kAllLanes<V>) break;
    }
    return at;
}

template <class T, bool IsComplex, bool Rounds = false> struct Floats {
    using V = Vec<T>;
    static constexpr bool kSkips = !IsComplex && !Rounds;
    struct Number { V real, imag; };
    const CloseRule rule;

    static MATHOPS_INLINE V round(V x, [[maybe_unused]] Precision precision) {
        if constexpr (Rounds) return round_to(x, precision);
        else return x;
    }
    static MATHOPS_INLINE Number round(Number x, Precision precision) {
        return {round(x.real, precision), round(x.imag, precision)};
    }
    static MATHOPS_INLINE Number shrink(Number x) { return {x.real / kShrink, x.imag / kShrink}; }
    static MATHOPS_INLINE V length(Number x, Precision precision) {
        x = round(x, precision);
        return IsComplex ? round(magnitude(x.real, x.imag), precision) : absolute(x.real);
    }
    static MATHOPS_INLINE unsigned finite_lanes(Number x) {
        return lane_bits(is_finite(x.real)) & (IsComplex ? lane_bits(is_finite(x.imag)) : ~0u);
    }
    static MATHOPS_INLINE unsigned nan_lanes(Number x) {
        return lane_bits(is_nan(x.real)) | (IsComplex ? lane_bits(is_nan(x.imag)) : 0);
    }
    MATHOPS_INLINE unsigned equal_lanes(Number a, Number b) const {
        a = round(a, rule.gap), b = round(b, rule.gap);
        return lane_bits(a.real == b.real) & (IsComplex ? lane_bits(a.imag == b.imag) : ~0u);
    }

    MATHOPS_INLINE Measures<V> measure(Number a, Number b, V rtol, V atol) const {
        const V size = length(b, rule.size);
        a = round(a, rule.gap), b = round(b, rule.gap);
        const V gap = length({a.real - b.real, a.imag - b.imag}, rule.gap);
        return {gap, size, round(atol + round(rtol * size, rule.product), rule.bound)};
    }

    MATHOPS_INLINE Verdict<V> judge(Reader in) const {
        const Number a{in.read<T>(ROLE_A), IsComplex ? in.read<T>(ROLE_A_IMAG) : V{}};
        const Number b{in.read<T>(ROLE_B), IsComplex ? in.read<T>(ROLE_B_IMAG) : V{}};
        const V rtol = in.read<T>(ROLE_RTOL), atol = in.read<T>(ROLE_ATOL);
        Measures<V> m = measure(a, b, rtol, atol);
        if (plainly_close(m) == kAllLanes<V>) return {m, kAllLanes<V>};

        const unsigned finite = finite_lanes(a) & finite_lanes(b);
        const V largest = maximum(m.gap, absolute(m.bound));  // NaN if the bound is
        const unsigned overflows = finite & ~lane_bits(is_finite(largest));
        if (overflows) {
            const Measures<V> small = measure(shrink(a), shrink(b), rtol, atol / kShrink);
            m = {is_finite(largest) ? m.gap : small.gap, is_finite(largest) ? m.size : small.size,
                 is_finite(largest) ? m.bound : small.bound};
        }
        unsigned close = (lane_bits(m.gap <= m.bound) & finite) | equal_lanes(a, b);
        if (rule.equal_nan) close |= nan_lanes(a) & nan_lanes(b);
        return {m, close, nan_lanes(a) | nan_lanes(b), finite, overflows};
    }
};

// 64-bit integers of either sign. Each is the sum of two doubles, so differences are exact.
struct Integers {
    using V = Vec<double>;
    static constexpr bool kSkips = false;
    struct Halves { V high, low; };
    const CloseRule rule;

    // Placed in the fraction of 2^52 or 2^84, 32 bits become a double without a conversion.
    static MATHOPS_INLINE Halves split(Vec<uint64_t> x, bool is_signed) {
        x ^= uint64_t(is_signed) << 63;
        const V high = bit_cast<V>(x >> 32 | bit_cast<uint64_t>(0x1p84));
        const V low = bit_cast<V>((x & 0xffffffff) | bit_cast<uint64_t>(0x1p52));
        return {high - (is_signed ? 0x1p84 + 0x1p63 : 0x1p84), low - 0x1p52};
    }

    MATHOPS_INLINE Verdict<V> judge(Reader in) const {
        const Halves a = split(in.read<uint64_t>(ROLE_A), rule.a_is_signed);
        const Halves b = split(in.read<uint64_t>(ROLE_B), rule.b_is_signed);
        const V high = a.high - b.high, low = a.low - b.low, difference = high + low;
        const V lost = low - (difference - high);  // to the rounding of `difference`
        const V gap = absolute(difference), size = absolute(b.high + b.low);
        const V bound = in.read<double>(ROLE_ATOL) + in.read<double>(ROLE_RTOL) * size;
        const unsigned on_bound = lane_bits(gap == bound) & lane_bits(lost * difference <= 0);
        return {{gap, size, bound}, lane_bits(gap < bound) | on_bound | lane_bits(gap == 0)};
    }
};

template <class V> MATHOPS_INLINE Miss describe(const Verdict<V>& verdict, Size at, int i) {
    if (!(verdict.is_finite >> i & 1)) {
        const double far = verdict.has_nan >> i & 1 ? kNaN<double> : kInfinity<double>;
        return {at + i, far, far, far};
    }
    using Wide = decltype(Element<V>{} + double{});
    const Wide gap = lane(verdict.measures.gap, i), size = lane(verdict.measures.size, i);
    const Wide excess = gap - lane(verdict.measures.bound, i);
    const int scale = verdict.is_shrunk >> i & 1 ? kShrink : 1;
    return {at + i, double(gap * scale), double(gap / size), double(excess * scale)};
}

// The eight bytes, each 0 or 1, that spell every set of eight lanes, and how many are 1.
struct LaneTable {
    uint8_t bytes[256][8]{}, count[256]{};
    constexpr LaneTable() {
        for (int bits = 0; bits < 256; ++bits) {
            for (int i = 0; i < 8; ++i) count[bits] += bytes[bits][i] = bits >> i & 1;
        }
    }
};
constexpr LaneTable kLaneTable;

template <class Rule>
Size compare_by(const Rule rule, const Operand* given, Size count, uint8_t* close, Miss* misses) {
    using V = typename Rule::V;
    Operand operands[ROLE_COUNT];  // a copy that no store can alias
    memcpy(operands, given, sizeof operands);
    Size miss_count = 0;
    auto step = [&](Size at, Size length) MATHOPS_INLINE_LAMBDA {
        const Verdict<V> verdict = rule.judge({operands, at, length});
        if (close) {
            uint8_t bytes[16];
            memcpy(bytes, kLaneTable.bytes[verdict.close & 0xff], 8);
            memcpy(bytes + 8, kLaneTable.bytes[verdict.close >> 8], 8);
            memcpy(close + at, bytes, length);
        }
        unsigned far = ~verdict.close & ((1u << length) - 1);
        if (!far) return;
        miss_count += kLaneTable.count[far & 0xff] + kLaneTable.count[far >> 8];
        for (; misses && far; far &= far - 1) *misses++ = describe(verdict, at, lowest_bit(far));
    };
    Size at = 0;
    if constexpr (Rule::kSkips) {
        if (!operands[ROLE_A].is_constant && !operands[ROLE_B].is_constant &&
            operands[ROLE_RTOL].is_constant && operands[ROLE_ATOL].is_constant) {
            at = skip_close<Element<V>>(operands, count);
            if (close) memset(close, 1, at);
        }
    }
    for (; at + kLanes<V> <= count; at += kLanes<V>) step(at, kLanes<V>);
    if (at < count) step(at, count - at);
    return miss_count;
}

template <class T, bool Rounds = false, class... Arguments>
Size compare_floats(const CloseRule& rule, Arguments... arguments) {
    if (rule.is_complex) return compare_by(Floats<T, true, Rounds>{rule}, arguments...);
    return compare_by(Floats<T, false, Rounds>{rule}, arguments...);
}

Size compare_closeness(const CloseRule* rule, const Operand* operands, Size count, uint8_t* close,
                       Miss* misses) {
    if (rule->rounds) return compare_floats<double, true>(*rule, operands, count, close, misses);
    switch (rule->lane) {
        case LANE_FLOAT: return compare_floats<float>(*rule, operands, count, close, misses);
        case LANE_DOUBLE: return compare_floats<double>(*rule, operands, count, close, misses);
        case LANE_INTEGER: return compare_by(Integers{*rule}, operands, count, close, misses);
        default: return compare_floats<long double>(*rule, operands, count, close, misses);
    }
}

}  // namespace

const CloseFunctions* close_loops() {
    static constexpr CloseFunctions loops = {compare_closeness};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
