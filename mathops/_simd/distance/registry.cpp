// Every core, form, value and preparation, by name. It is compiled for one target and one
// type, MATHOPS_REAL, and its table is called MATHOPS_TABLE.
#include "exact.hpp"
#include "prepare.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using T = MATHOPS_REAL;

template <class Entry> struct Named {
    const char* name;
    Entry entry;
};

template <class Entry, size_t N> Entry find(const Named<Entry> (&rows)[N], const char* name) {
    for (const Named<Entry>& row : rows) {
        if (strcmp(row.name, name) == 0) return row.entry;
    }
    return {};
}

// A core with each kind of gap. Only the p-norms have more than the first.
struct Variants { CoreEntry by_gap[3]; };

template <class TermType, Gap Kind> constexpr CoreEntry norm_entry(double cost) {
    return {core_kernel<Norm<T, TermType, Kind>>(), exact<T, norm_distance<T, TermType, Kind>>,
            cost};
}

template <class TermType> constexpr Variants norm(double cost) {
    return {{norm_entry<TermType, GAP_PLAIN>(cost), norm_entry<TermType, GAP_PERIODIC>(cost),
             norm_entry<TermType, GAP_SHIFTED>(cost)}};
}

template <class C, T (*Distance)(const Pair<T>&)> constexpr Variants with_exact(double cost) {
    return {{{core_kernel<C>(), exact<T, Distance>, cost}}};
}

// The usual case: a core whose sums cannot leave the type's range, and its metric's value.
template <class C, class ValueType> constexpr Variants plain(double cost) {
    return with_exact<C, plain_distance<C, ValueType>>(cost);
}

template <class C> constexpr Variants fast_only(double cost) {
    return {{{core_kernel<C>(), nullptr, cost}}};
}

template <T (*Distance)(const Pair<T>&)> constexpr Variants exact_only() {
    return {{{{}, exact<T, Distance>, 0}}};
}

// The only metric of this core needs float64, so float32 is spared its loops.
template <class Real> constexpr Variants nan_moments(double cost) {
    if constexpr (sizeof(Real) < sizeof(double)) return {};
    else return with_exact<NanMoments<Real>, nan_angle_distance<Real>>(cost);
}

constexpr Named<Variants> kCores[] = {
    {"square", norm<Square<T>>(0.005)},           // sum w (a - b)^2
    {"absolute", norm<Absolute<T>>(0.008)},       // sum w |a - b|
    {"cube", norm<Cube<T>>(0.015)},               // sum w |a - b|^3
    {"whole_power", norm<WholePower<T>>(0.04)},   // sum w |a - b|^p, by multiplication
    {"real_power", norm<RealPower<T>>(0.15)},     // sum w |a - b|^p, by exp and log
    {"largest", norm<Extreme<T, Max>>(0.008)},    // max |a - b|
    {"smallest", norm<Extreme<T, Min>>(0.015)},   // min |a - b|
    {"nonzero", norm<Nonzero<T>>(0.015)},         // sum w [a - b != 0], NaN if an entry is
    // sum w [a != b]
    {"unequal", plain<Unequal<T>, NormValue<T>>(0.008)},
    // sum w |a - b| / (|a| + |b|)
    {"canberra", plain<Canberra<T>, NormValue<T>>(0.05)},
    // sum w |a - b|, sum w |a + b|
    {"bray_curtis", plain<BrayCurtis<T>, QuotientValue<T>>(0.015)},
    // sum w |a - b| / range, or w [a != b] for a category, and sum w; where neither is NaN
    {"gower", with_exact<Gower<T>, gower_distance<Gower<T>, QuotientValue<T>>>(0.02)},
    // the first of those, for finite rows
    {"finite_gower",
     with_exact<FiniteGower<T>, gower_distance<FiniteGower<T>, NormValue<T>>>(0.008)},
    // sum (a - b)^2, sum (a + b)^2
    {"chords", plain<Chords<T>, ArcValue<T>>(0.1)},
    // sum w ab, sum w a(1 - b), sum w (1 - a)b, sum w (1 - a)(1 - b)
    {"contingency", plain<Contingency<T>, BooleanValue<T>>(0.04)},
    // sum a log2(a / m) + b log2(b / m), with m = (a + b) / 2
    {"divergence", plain<Divergence<T>, NormValue<T>>(0.25)},
    // sum (a - b)^2 where neither is NaN, the count of the other columns
    {"nan_square", with_exact<NanSquare<T>, nan_norm_distance<T>>(0.015)},
    // sum (a - b)^2, 1, a, b, a^2 and b^2, where neither is NaN. Only a redone pair has weights.
    {"nan_moments", nan_moments<T>(0.02)},
    // sum w ab
    {"product", with_exact<Product<T>, product_distance<T>>(0.005)},
    {"dot", plain<Dot<T>, NormValue<T>>(0.005)},             // sum ab
    {"minimum", fast_only<Minimum<T>>(0.005)},               // sum min(a, b)
    {"entropy", fast_only<Entropy<T>>(0.08)},                // sum m log2(m)
    {"finite_largest", fast_only<FiniteLargest<T>>(0.005)},  // "largest" of finite rows
    {"unit_square", exact_only<angle_distance<T>>()},        // sum (a / |a| - b / |b|)^2
    {"quadratic", exact_only<quadratic_distance<T>>()},      // (a - b)' M (a - b)
};

CoreEntry find_core(const char* name, Gap gap, bool weighted) {
    CoreEntry entry = find(kCores, name).by_gap[gap];
    if (strcmp(name, "square") == 0 && gap == GAP_PLAIN && !weighted) {
        entry.kernel = core_kernel<Norm<T, UnweightedSquare<T>, GAP_PLAIN>>();
    }
    if (strcmp(name, "product") == 0 && !weighted) entry.kernel = core_kernel<Dot<T>>();
    return entry;
}

// The boolean metrics share the value "boolean".
constexpr Named<Formula> kFormulas[] = {
    {"dice", FORMULA_DICE},
    {"hamming", FORMULA_HAMMING},
    {"jaccard", FORMULA_JACCARD},
    {"rogerstanimoto", FORMULA_ROGERSTANIMOTO},
    {"russellrao", FORMULA_RUSSELLRAO},
    {"sokalsneath", FORMULA_SOKALSNEATH},
    {"yule", FORMULA_YULE},
};

struct Finish {
    const char *form, *value;
    FinishFunction function;
};

// finish.hpp defines the forms and the values.
constexpr Finish kFinishes[] = {
    {"direct", "norm", finish<T, FORM_DIRECT, NormValue<T>>},
    {"guarded", "norm", finish<T, FORM_GUARDED, NormValue<T>>},
    {"overlap", "norm", finish<T, FORM_OVERLAP, NormValue<T>>},
    {"entropy", "norm", finish<T, FORM_ENTROPY, NormValue<T>>},
    {"direct", "quotient", finish<T, FORM_DIRECT, QuotientValue<T>>},
    {"guarded", "quotient", finish<T, FORM_GUARDED, QuotientValue<T>>},
    {"overlap", "quotient", finish<T, FORM_OVERLAP, QuotientValue<T>>},
    {"direct", "angle", finish<T, FORM_DIRECT, AngleValue<T>>},
    {"cosine", "angle", finish<T, FORM_COSINE, AngleValue<T>>},
    {"scaled_dot", "angle", finish<T, FORM_SCALED_DOT, AngleValue<T>>},
    {"direct", "boolean", finish<T, FORM_DIRECT, BooleanValue<T>>},
    {"counts", "boolean", finish<T, FORM_COUNTS, BooleanValue<T>>},
    {"direct", "nan_norm", finish<T, FORM_DIRECT, NanNormValue<T>>},
    {"direct", "arc", finish<T, FORM_DIRECT, ArcValue<T>>},
    {"direct", "nan_angle", finish<T, FORM_DIRECT, NanAngleValue<T>>},
    {"negated", "signed", finish<T, FORM_NEGATED, SignedValue<T>>},
};

FinishEntry find_finish(const char* form, const char* value) {
    const Formula formula = find(kFormulas, value);
    for (const Finish& row : kFinishes) {
        if (strcmp(row.value, formula == NO_FORMULA ? value : "boolean") != 0) continue;
        if (strcmp(form, "deferred") == 0) return {defer_all, formula};  // goes with any value
        if (strcmp(form, row.form) == 0) return {row.function, formula};
    }
    return {};
}

constexpr Named<PrepareEntry> kPreparations[] = {
    // Only a statistic: sum w (x - centre), sum w |x - centre|, sum w (x - centre)^2.
    {"sum", {prepare<T, prepare_sum<T>>, 0}},
    {"absolute_sum", {prepare<T, prepare_absolute_sum<T>>, 0}},
    {"squared_norm", {prepare<T, prepare_squared_norm<T>>, 0}},
    // sqrt(w) x, scaled to length 1; its squared norm. The second subtracts the mean first.
    {"unit", {prepare<T, prepare_unit<T>>, kSameWidth}},
    {"centred_unit", {prepare<T, prepare_centred_unit<T>>, kSameWidth}},
    // x with a mean of 0 and a variance of 1, where it is not NaN
    {"standard", {prepare<T, prepare_standard<T>>, kSameWidth}},
    // x scaled to sum to `total`; sum x log2(x)
    {"simplex", {prepare<T, prepare_simplex<T>>, kSameWidth}},
    // x moved into [-half_box, half_box]
    {"wrap", {prepare<T, prepare_wrap<T>>, kSameWidth}},
    // latitude and longitude as a point in three dimensions
    {"sphere", {prepare<T, prepare_sphere<T>>, 3}},
};

PrepareEntry find_preparation(const char* name) { return find(kPreparations, name); }

}  // namespace

const DistanceFunctions* MATHOPS_TABLE() {
    static constexpr DistanceFunctions loops = {find_core, find_finish, find_preparation,
                                                survey<T>, convert<T>};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
