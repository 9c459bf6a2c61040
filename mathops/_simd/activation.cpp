// Implements activation_api.h.
#include "activation_api.h"
#include "elementary.hpp"
#include "prefetch.h"
#include "reduce.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

// The maximum that serves as a shift. It skips NaN, which reaches the result through the sum.
struct Shift {
    template <class V> static MATHOPS_INLINE V identity() {
        return splat<V>(-kLargest<Element<V>>);
    }
    template <class V> static MATHOPS_INLINE V merge(V shift, V x) { return maximum(x, shift); }
    template <class V> static MATHOPS_INLINE void fold(V& shift, V&, V x) {
        shift = merge(shift, x);
    }
};

// A sum includes exp(0), so it is below 1 only for a row of -inf. That row needs no scaling.
template <class V> MATHOPS_INLINE V factor_for(V sum, bool is_log) {
    sum = maximum(splat<V>(1), sum);
    return is_log ? logarithm2(sum) * Element<V>(kLn2) : 1 / sum;
}

template <class T, class Function>
MATHOPS_INLINE void transform(const T* x, Size count, T* out, Function function) {
    for_vectors<T>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        cursor.write(out, function(cursor.read(x)));
    });
}

template <class T>
void rectify(const void* values, Size count, double slope, double ceiling, void* out) {
    using V = Vec<T>;
    const V slopes = splat<V>(T(slope)), ceilings = splat<V>(T(ceiling));
    const bool leaks = T(slope) != 0;
    transform((const T*)values, count, (T*)out, [=](V x) MATHOPS_INLINE_LAMBDA {
        return x < 0 ? (leaks ? x * slopes : V{}) : minimum(ceilings, x);
    });
}

template <class T> void exponentiate(const void* values, Size count, void* out) {
    transform((const T*)values, count, (T*)out,
              [](Vec<T> x) MATHOPS_INLINE_LAMBDA { return exponential(x); });
}

// Within this, every power is a normal float32, and so is the sum of 10^12 of them.
constexpr int kModerate = 60;

template <class T> bool is_moderate(const void* values, Size count) {
    using V = Vec<T>;
    V largest{};
    for_vectors<T>(0, count, [&](auto cursor) MATHOPS_INLINE_LAMBDA {
        const V x = cursor.read((const T*)values);
        largest = Max::merge(largest, x == -kInfinity<T> ? V{} : absolute(x));
    });
    return lane(merge_lanes<Max>(largest), 0) <= kModerate;
}

template <class T> void add_parts(void* part_sums, Size parts, Size stride, Size count) {
    using V = Vec<T>;
    T* sums = (T*)part_sums;
    for_vectors<T>(0, count, [=](auto cursor) MATHOPS_INLINE_LAMBDA {
        V sum{}, carry{};
        for (Size part = 0; part < parts; ++part) {
            Sum::fold(sum, carry, cursor.read(sums + part * stride));
        }
        cursor.write(sums, sum == 0 ? splat<V>(1) : sum);
    });
}

template <class T> T find_shift(const T* x, Size count) {
    return reduce_terms<T, Shift>(
        count, [=](auto cursor) MATHOPS_INLINE_LAMBDA { return cursor.read(x); });
}

// The powers are also stored, unless `powers` is null.
template <class T> T sum_powers(const T* x, Size count, T shift, T* powers) {
    return reduce_terms<T>(count, [=](auto cursor) MATHOPS_INLINE_LAMBDA {
        const Vec<T> power = exponential(cursor.keep(cursor.read(x) - shift, Vec<T>{}));
        if (powers) cursor.write(powers, power);
        return power;
    });
}

template <class T> void summarise(const void* x, Size count, void* shift, void* sum) {
    *(T*)shift = find_shift((const T*)x, count);
    *(T*)sum = sum_powers<T>((const T*)x, count, *(T*)shift, nullptr);
}

template <class T>
void merge(void* part_shifts, void* part_sums, Size parts, Size stride, Size count, bool is_log) {
    using V = Vec<T>;
    T *shifts = (T*)part_shifts, *sums = (T*)part_sums;
    for_vectors<T>(0, count, [=](auto cursor) MATHOPS_INLINE_LAMBDA {
        V shift = Shift::identity<V>(), sum{}, carry{};
        for (Size part = 0; part < parts; ++part) {
            shift = Shift::merge(shift, cursor.read(shifts + part * stride));
        }
        for (Size part = 0; part < parts; ++part) {
            const V scale = exponential(cursor.read(shifts + part * stride) - shift);
            Sum::fold(sum, carry, cursor.read(sums + part * stride) * scale);
        }
        cursor.write(shifts, shift);
        cursor.write(sums, factor_for(sum, is_log));
    });
}

template <class T>
void normalise(const void* values, Size count, const void* row_shift, const void* row_factor,
               bool is_log, void* out) {
    const T shift = *(const T*)row_shift, factor = *(const T*)row_factor;
    transform((const T*)values, count, (T*)out, [=](Vec<T> x) MATHOPS_INLINE_LAMBDA {
        return is_log ? (x - shift) - factor : exponential(x - shift) * factor;
    });
}

template <class T> void softmax_row(const T* x, Size count, bool is_log, T* out) {
    const T shift = find_shift(x, count);
    const T sum = sum_powers(x, count, shift, is_log ? nullptr : out);
    const T factor = lane(factor_for(splat<Vec<T>>(sum), is_log), 0);
    if (is_log) normalise<T>(x, count, &shift, &factor, is_log, out);
    else transform(out, count, out, [=](Vec<T> power) { return power * factor; });
}

// Short rows share one run of exponentials, so that no lanes are wasted on them.
constexpr Size kRunLength = 1024;
constexpr Size kLeap = 16;  // so many empty rows are passed at once
template <class T> constexpr Size kLongestShortRow = 16 * kLanes<Vec<T>>;

// Every lane of the result holds the answer. This reads up to a vector past `stop`.
template <class Reduction, class T>
MATHOPS_INLINE Vec<T> reduce_padded(const T* x, Size start, Size stop) {
    using V = Vec<T>;
    V total = Reduction::template identity<V>();
    for (; stop - start > kLanes<V>; start += kLanes<V>) {
        total = Reduction::merge(total, load(x + start));
    }
    total = first_lanes<V>(stop - start) ? Reduction::merge(total, load(x + start)) : total;
    return merge_lanes<Reduction>(total);
}

// Rows are written in whole vectors: what spills past a row is overwritten by the next.
template <class T>
void softmax_short_rows(const T* x, const int32_t* bounds, Size row_count, bool is_log, T* out) {
    using V = Vec<T>;
    constexpr Size lanes = kLanes<V>;
    alignas(kCacheLine) T values[kRunLength + lanes], shifted[kRunLength + lanes],
        powers[kRunLength + lanes];
    const Size size = bounds[row_count];

    memcpy(values, x, size * sizeof(T));
    store(values + size, V{});
    for (Size row = 0; row < row_count; ++row) {
        const Size start = bounds[row], stop = bounds[row + 1];
        const V shift = reduce_padded<Shift>(values, start, stop);
        for (Size at = start; at < stop; at += lanes) {
            store(shifted + at, load(values + at) - shift);
        }
    }
    store(shifted + size, V{});
    for (Size at = 0; at < size; at += lanes) {
        // Memory is otherwise idle here. The next run may not exist, so its address is an integer.
        prefetch((const void*)(uintptr_t(x + at) + size * sizeof(T)));
        prefetch(out + at);
        store(powers + at, exponential(load(shifted + at)));
    }
    store(powers + size, V{});
    for (Size row = 0; row < row_count; ++row) {
        const Size start = bounds[row], stop = bounds[row + 1];
        const V factor = factor_for(reduce_padded<Sum>(powers, start, stop), is_log);
        for (Size at = start; at < stop; at += lanes) {
            store(values + at, is_log ? load(shifted + at) - factor : load(powers + at) * factor);
        }
    }
    memcpy(out, values, size * sizeof(T));
}

template <class T>
void softmax_rows(const void* values, const int64_t* indptr, Size row_count, Size longest,
                  bool is_log, void* result) {
    int32_t bounds[kRunLength + 2] = {0};  // of the run's rows that are not empty
    for (Size row = 0; row < row_count;) {
        const int64_t start = indptr[row];
        const T* x = (const T*)values + start;
        T* out = (T*)result + start;
        if (const Size length = indptr[row + 1] - start; length > kLongestShortRow<T>) {
            if (length <= longest) softmax_row(x, length, is_log, out);
            ++row;
            continue;
        }
        Size filled = 0;
        for (; row < row_count && indptr[row + 1] - start <= kRunLength; ++row) {
            const Size length = indptr[row + 1] - indptr[row];
            if (length > kLongestShortRow<T>) break;
            bounds[filled + 1] = int32_t(indptr[row + 1] - start);
            filled += length > 0;
            while (row + kLeap < row_count && indptr[row + 1 + kLeap] == indptr[row + 1]) {
                row += kLeap;
            }
        }
        softmax_short_rows(x, bounds, filled, is_log, out);
    }
}

template <class T>
constexpr ActivationFunctions kFunctions = {
    rectify<T>,   softmax_rows<T>, summarise<T>, merge<T>,
    normalise<T>, is_moderate<T>,  add_parts<T>, exponentiate<T>};

}  // namespace

const ActivationFunctions* activation_loops() {
    static constexpr ActivationFunctions by_real[] = {kFunctions<float>, kFunctions<double>,
                                                      kFunctions<long double>};
    return by_real;
}

}  // namespace mathops::MATHOPS_TARGET
