// Instantiates the distance loops for one target and one type, MATHOPS_REAL.
#include "exact.hpp"
#include "prepare.hpp"
#include "../target.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

using T = MATHOPS_REAL;

template <class Type> struct Tag { using type = Type; };
template <Gap Kind> using GapTag = std::integral_constant<Gap, Kind>;

// Return use(term tag, gap tag) for a p-norm's core.
template <class Use> auto with_norm(Core core, Gap gap, Use use) {
    auto with_gap = [&](auto term) {
        if (gap == GAP_PERIODIC) return use(term, GapTag<GAP_PERIODIC>{});
        if (gap == GAP_SHIFTED) return use(term, GapTag<GAP_SHIFTED>{});
        return use(term, GapTag<GAP_PLAIN>{});
    };
    switch (core) {
    case CORE_SQUARE: return with_gap(Tag<Square<T>>{});
    case CORE_ABSOLUTE: return with_gap(Tag<Absolute<T>>{});
    case CORE_CUBE: return with_gap(Tag<Cube<T>>{});
    case CORE_WHOLE_POWER: return with_gap(Tag<WholePower<T>>{});
    case CORE_LARGEST: return with_gap(Tag<Extreme<T, Max>>{});
    case CORE_SMALLEST: return with_gap(Tag<Extreme<T, Min>>{});
    case CORE_NONZERO: return with_gap(Tag<Nonzero<T>>{});
    default: return with_gap(Tag<RealPower<T>>{});
    }
}

CoreKernel select_core(Core core, Gap gap, bool weighted) {
    if (core == CORE_SQUARE && gap == GAP_PLAIN && !weighted) {
        return core_kernel<Norm<T, UnweightedSquare<T>, GAP_PLAIN>>();
    }
    switch (core) {
    case CORE_UNEQUAL: return core_kernel<Unequal<T>>();
    case CORE_CANBERRA: return core_kernel<Canberra<T>>();
    case CORE_BRAY_CURTIS: return core_kernel<BrayCurtis<T>>();
    case CORE_NAN_SQUARE: return core_kernel<NanSquare<T>>();
    case CORE_CHORDS: return core_kernel<Chords<T>>();
    case CORE_CONTINGENCY: return core_kernel<Contingency<T>>();
    case CORE_DIVERGENCE: return core_kernel<Divergence<T>>();
    case CORE_ENTROPY: return core_kernel<Entropy<T>>();
    case CORE_MINIMUM: return core_kernel<Minimum<T>>();
    case CORE_FINITE_LARGEST: return core_kernel<FiniteLargest<T>>();
    case CORE_DOT: return core_kernel<Dot<T>>();
    default:
        return with_norm(core, gap, [](auto term, auto kind) {
            return core_kernel<Norm<T, typename decltype(term)::type, decltype(kind)::value>>();
        });
    }
}

FinishFunction select_finish(Form form, Value value) {
    // Where all pairs are left to `exact`, FORM_GUARDED comes with any value, and none is used.
    const bool is_quotient = value == VALUE_QUOTIENT;
    switch (form) {
    case FORM_GUARDED:
        if (is_quotient) return finish<T, FORM_GUARDED, QuotientValue<T>>;
        return finish<T, FORM_GUARDED, NormValue<T>>;
    case FORM_OVERLAP:
        if (is_quotient) return finish<T, FORM_OVERLAP, QuotientValue<T>>;
        return finish<T, FORM_OVERLAP, NormValue<T>>;
    case FORM_COSINE: return finish<T, FORM_COSINE, AngleValue<T>>;
    case FORM_SCALED_DOT: return finish<T, FORM_SCALED_DOT, AngleValue<T>>;
    case FORM_ENTROPY: return finish<T, FORM_ENTROPY, NormValue<T>>;
    case FORM_COUNTS: return finish<T, FORM_COUNTS, BooleanValue<T>>;
    case FORM_DIRECT: break;
    }
    switch (value) {
    case VALUE_NAN_NORM: return finish<T, FORM_DIRECT, NanNormValue<T>>;
    case VALUE_QUOTIENT: return finish<T, FORM_DIRECT, QuotientValue<T>>;
    case VALUE_ANGLE: return finish<T, FORM_DIRECT, AngleValue<T>>;
    case VALUE_ARC: return finish<T, FORM_DIRECT, ArcValue<T>>;
    case VALUE_BOOLEAN: return finish<T, FORM_DIRECT, BooleanValue<T>>;
    default: return finish<T, FORM_DIRECT, NormValue<T>>;
    }
}

ExactFunction select_exact(Core core, Gap gap) {
    switch (core) {
    case CORE_UNEQUAL: return exact<T, plain_distance<Unequal<T>, NormValue<T>>>;
    case CORE_CANBERRA: return exact<T, plain_distance<Canberra<T>, NormValue<T>>>;
    case CORE_BRAY_CURTIS: return exact<T, plain_distance<BrayCurtis<T>, QuotientValue<T>>>;
    case CORE_CONTINGENCY: return exact<T, plain_distance<Contingency<T>, BooleanValue<T>>>;
    case CORE_DIVERGENCE: return exact<T, plain_distance<Divergence<T>, NormValue<T>>>;
    case CORE_CHORDS: return exact<T, plain_distance<Chords<T>, ArcValue<T>>>;
    case CORE_DOT: return exact<T, plain_distance<Dot<T>, NormValue<T>>>;
    case CORE_NAN_SQUARE: return exact<T, nan_norm_distance<T>>;
    case CORE_UNIT_SQUARE: return exact<T, angle_distance<T>>;
    case CORE_QUADRATIC: return exact<T, quadratic_distance<T>>;
    default:
        return with_norm(core, gap, [](auto term, auto kind) -> ExactFunction {
            return exact<T, norm_distance<T, typename decltype(term)::type, decltype(kind)::value>>;
        });
    }
}

PrepareFunction select_prepare(Preparation preparation) {
    switch (preparation) {
    case PREPARE_SUM: return prepare<T, prepare_sum<T>>;
    case PREPARE_ABSOLUTE_SUM: return prepare<T, prepare_absolute_sum<T>>;
    case PREPARE_SQUARED_NORM: return prepare<T, prepare_squared_norm<T>>;
    case PREPARE_UNIT: return prepare<T, prepare_unit<T>>;
    case PREPARE_CENTRED_UNIT: return prepare<T, prepare_centred_unit<T>>;
    case PREPARE_SIMPLEX: return prepare<T, prepare_simplex<T>>;
    case PREPARE_WRAP: return prepare<T, prepare_wrap<T>>;
    case PREPARE_SPHERE: return prepare<T, prepare_sphere<T>>;
    default: return nullptr;
    }
}

}  // namespace

template <> DistanceFunctions distance_functions<T>() {
    return {select_core, select_finish, select_exact, select_prepare, survey<T>, convert<T>};
}

}  // namespace mathops::MATHOPS_TARGET
