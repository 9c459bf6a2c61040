"""Chooses how to compute a metric on dense rows.

Every choice depends on the data and the shapes alone, and treats the two sides alike.
That is why results do not depend on the threads, and why ``cdist(X, X)`` equals
``pdist(X)``. A fast form that can cancel has a guard: the kernel redoes a pair whose
result is below `guard` times its rows' statistics, and a sample decides whether few
enough would be. For paired rows no choice looks at the values.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import FLOAT64
from mathops._distance.guards import DOT_GUARDS, SQUARED_DOT_GUARDS
from mathops._distance.pairs import Pairs
from mathops._distance.rows import Rows
from mathops._distance.whitening import WHITENED_GUARDS, signed_factor

from . import dense_rows, tuning
from .engine import Source
from .plan import Plan
from .prepare import Values, survey
from .products import row_products
from .spec import Form, direct_spec

# float32 rows that are whitened in float64 need only float32's tolerance. The error is 2^29
# times less: the whitened guard falls by its square and the dot form's by itself, less a margin.
WIDENED_GUARDS = 2.0**-59, 2.0**-26
MINIMUM_GUARD = 1 / 3  # twice the error of a dot product, of sum(|x|) + sum(|y|)
# The same error over twice the tolerance: the smallest safe distance per unit of entropy.
ENTROPY_GUARDS = {4: 1 / 6, 8: 1 / 20}
# Rows average 1 and x log2(x) > -0.54. So, per column, the sizes of the terms that make up a
# divergence exceed its two entropies by less than this.
ENTROPY_FLOOR = 4 * 0.54
# The cosine form multiplies two squared norms, which must stay in range.
LARGEST_SQUARED_NORM = 2.0**40
# Up to this squared norm, the cosine form of integers needs no guard in float64; see
# kSmallestCosineForm in exact.hpp.
LARGEST_UNGUARDED_NORM = 800


def dense_source(pairs: Pairs, workers: int | None) -> Source:
    plan = Plan(pairs, workers)
    _PLANNERS[plan.metric.definition.planner](plan)
    return plan.source()


def _plan_plain(plan: Plan) -> None:
    """Follow the metric's line in the table."""
    definition = plan.metric.definition
    plan.convert(np.promote_types(plan.dtype, FLOAT64) if definition.needs_float64 else None)
    if plan.spec.half_box is not None:
        plan.prepare("wrap")
    if definition.preparation is not None:
        plan.prepare(definition.preparation)


def _plan_power(plan: Plan) -> None:
    _plan_plain(plan)
    if not (plan.may_survey or plan.is_large):
        return
    values, core = plan.survey(), plan.spec.core
    is_rescaled = _try_rescaling(plan, values)  # its redone pairs still need the margin
    if plan.spec.underflow_margin and not is_rescaled and _cannot_underflow(plan, values):
        plan.update(underflow_margin=0.0)  # equal rows then need not be redone
    if plan.spec.half_box is not None:
        return
    if core == "largest" or _has_exact_sums(plan, values):
        plan.is_reproducible = True
    if not plan.is_large:
        return
    if core == "square":
        _try_dot_form(plan, values)
    elif core == "absolute":
        _try_minimum_form(plan, values)
    elif core == "largest" and values.are_finite:
        plan.update(form=Form("direct", "finite_largest"), weights=None)


def _has_exact_sums(plan: Plan, values: Values) -> bool:
    spec = plan.spec
    if spec.core not in ("square", "absolute") or spec.weights is not None or not values.is_whole:
        return False
    widest = (2 ** np.finfo(plan.dtype).nmant / plan.a.width) ** (1 / spec.p) if spec.total else 0
    return bool(values.highest - values.lowest <= widest)


def _try_rescaling(plan: Plan, values: Values) -> bool:
    """Bring typical differences near 1, if most sums would otherwise leave the type's range."""
    spec, info = plan.spec, np.finfo(plan.dtype)
    p, largest = spec.p, max(values.highest, -values.lowest)
    if not (p == spec.root > 1 and spec.half_box is None and 0 < largest < math.inf):
        return False
    safe_exponent = 0.75 * info.maxexp / p  # the rest is for the width and the underflow margin
    if abs(math.log2(largest)) < safe_exponent:
        return False
    with np.errstate(all="ignore"):
        half_steps = np.abs(np.diff(plan.sample_rows() / 2, axis=0)).max(axis=1)
    exponent = math.frexp(np.sort(half_steps)[len(half_steps) // 2])[1]
    limit = min(info.maxexp, np.finfo(float).maxexp) - 2  # for the factor and the scaled rows
    if not safe_exponent <= abs(exponent) < limit or math.log2(largest) - exponent >= limit:
        return False
    plan.originals = plan.a, plan.b
    plan.change(lambda rows: dense_rows.scaled(rows, 2.0**-exponent, plan.workers))
    plan.update(form=Form("direct", result_scale=2.0**exponent))
    return True


def _cannot_underflow(plan: Plan, values: Values) -> bool:
    """Tell whether the smallest possible difference gives a term above the margin."""
    info, spec = np.finfo(plan.dtype), plan.spec
    if spec.p < 0 or not values.smallest_nonzero > 0:
        return False
    smallest = spec.p * (math.log2(values.smallest_nonzero) - info.nmant - 2)
    if spec.weights is not None:
        smallest += math.log2(min(spec.weights.min(), 1))
    return bool(smallest > math.log2(spec.underflow_margin or 1) + info.minexp)


def _try_dot_form(plan: Plan, values: Values) -> None:
    """Use |x|^2 + |y|^2 - 2 x.y about the data's centre, if it is safe for most pairs."""
    weights = plan.spec.weights
    if plan.a.width < tuning.FEWEST_DOT_COLUMNS or (values.is_whole and weights is not None):
        return
    centre = plan.centre()
    plan.prepare("squared_norm", centre)
    # Integers keep exact results only while these sums are exact.
    longest = max(plan.both(lambda rows: np.fmax.reduce(rows.stats)))
    if values.is_whole and 2 * longest > 2 ** np.finfo(plan.dtype).nmant:
        return
    guard = plan.guard(SQUARED_DOT_GUARDS if plan.metric.definition.is_squared else DOT_GUARDS)
    floor = -(plan.metric.slack or 0)
    if plan.seldom_below(lambda norms: guard * norms + floor, root=1):
        scale = None if weights is None else np.sqrt(weights)
        plan.update(
            form=Form("overlap", "dot", guard, floor, centre, scale, plan.spec.form.result_scale)
        )


def _try_minimum_form(plan: Plan, values: Values) -> None:
    """Use sum(x) + sum(y) - 2 sum(min(x, y)), which takes two operations a column, not three.

    Its error is relative to the longest rows, and float32 has no digits to spare for it.
    """
    if plan.dtype != FLOAT64 or plan.spec.weights is not None or not values.are_finite:
        return
    if plan.a.width < tuning.FEWEST_DOT_COLUMNS:
        return
    centre = plan.centre()
    plan.prepare("absolute_sum", centre)
    longest = float(plan.a.stats.max()) + float(plan.b.stats.max())
    floor = MINIMUM_GUARD * longest
    if longest < 2.0**51 and plan.seldom_below(lambda _: floor):  # integers stay exact
        plan.prepare("sum", centre)
        plan.update(form=Form("overlap", "minimum", floor=floor, centre=centre))


def _plan_nan_square(plan: Plan) -> None:
    plan.convert()
    if plan.is_large and not plan.survey().has_nan:
        plan.update(core="square", value="norm")
        _plan_power(plan)
        plan.is_reproducible = False  # "nan_norm" multiplies and divides by the width


def _plan_nan_angle(plan: Plan) -> None:
    if plan.is_large:
        plan.convert()
        if not plan.survey().has_nan:
            plan.metric = plan.metric.without_missing()
            plan.spec = direct_spec(plan.metric, plan.dtype, plan.a.width)
            _plan_angle(plan)
            plan.is_reproducible = False
            return
    plan.convert(np.promote_types(plan.dtype, FLOAT64))
    if plan.metric.weights is None:
        plan.originals = plan.a, plan.b
        plan.prepare("standard")
    else:  # which the tile does not take
        plan.update(form=Form("deferred"))
        plan.is_reproducible = True


def _plan_product(plan: Plan) -> None:
    plan.convert()
    if plan.may_survey and plan.metric.weights is None:
        # Small integers have exact sums. A few rows spare most other data the survey.
        first = plan.b.data[: tuning.SAMPLE_ROWS]
        if (first == np.rint(first)).all() and (values := plan.survey()).is_whole:
            largest = max(values.highest, -values.lowest)
            if largest * largest * plan.a.width <= 2 ** np.finfo(plan.dtype).nmant:
                plan.is_reproducible = True


def _plan_gower(plan: Plan) -> None:
    plan.convert()
    if not plan.is_large:
        return
    values, info = plan.survey(), np.finfo(plan.dtype)
    # Every pair then has all the columns, and no difference is subnormal.
    if values.are_finite and values.smallest_nonzero >= info.tiny / info.eps:
        weights = plan.spec.weights
        total = plan.spec.total if weights is None else math.fsum(weights.tolist())
        plan.update(core="finite_gower", value="norm", divisor=total)
        if weights is not None:  # paired rows sum them in another order
            plan.is_reproducible = False


def _plan_angle(plan: Plan) -> None:
    """Nearly parallel rows are redone from the same unit vectors that paired rows use."""
    plan.convert()
    preparation = str(plan.metric.definition.preparation)
    guard = plan.guard(DOT_GUARDS)
    cosine_form = Form("cosine", "dot", guard)
    is_plain = preparation == "unit" and plan.metric.weights is None
    # Integers keep the cosine form, in which their ties and right angles are exact.
    is_direct = (
        plan.a.width < tuning.FEWEST_COSINE_COLUMNS
        and plan.may_survey
        and not plan.survey().is_whole
    )
    if not is_plain:
        plan.prepare(preparation)
        plan.update(weights=None)  # they are in the rows now
    if is_direct:
        return plan.prepare("unit")

    keeps_integers = False
    if is_plain:  # it can use the rows as they are, unless a norm is extreme
        plan.prepare("squared_norm")
        if plan.pairs.layout == "paired":
            plan.originals = plan.a, plan.b
            plan.change(_doubting_extreme_norms)
            return plan.update(form=cosine_form)
        norms = survey(plan.both(lambda rows: rows.stats[np.newaxis]), 1)
        if norms.is_whole and norms.highest <= LARGEST_UNGUARDED_NORM and plan.survey().is_whole:
            plan.is_reproducible = plan.dtype == FLOAT64
            plan.convert(np.promote_types(plan.dtype, FLOAT64))
            plan.prepare("squared_norm")
            return plan.update(form=Form("cosine", "dot"))
        if 1 / LARGEST_SQUARED_NORM < norms.lowest <= norms.highest < LARGEST_SQUARED_NORM:
            keeps_integers = norms.is_whole
        else:
            plan.originals = plan.a, plan.b
            plan.prepare("unit")

    if plan.is_large and not plan.seldom_below(lambda _: guard, cosine_form):
        if plan.originals is None:
            plan.prepare("unit")
    elif plan.is_large and not keeps_integers:
        plan.originals = plan.originals or (plan.a, plan.b)
        with np.errstate(divide="ignore", invalid="ignore"):
            plan.change(lambda rows: Rows(rows.data, 1 / np.sqrt(rows.stats)))
        plan.update(form=cosine_form._replace(name="scaled_dot"))
    else:
        plan.update(form=cosine_form)


def _doubting_extreme_norms(rows: Rows) -> Rows:
    """Replace squared norms that the cosine form cannot take by NaN, which it doubts."""

    def make() -> Rows:
        is_moderate = (rows.stats > 1 / LARGEST_SQUARED_NORM) & (rows.stats < LARGEST_SQUARED_NORM)
        return Rows(rows.data, np.where(is_moderate, rows.stats, np.nan))

    return rows.cached("moderate norms", make)


def _plan_quadratic(plan: Plan) -> None:
    """Whiten the rows, so that most pairs cost what Euclidean ones do."""
    plan.convert()
    plan.originals = plan.a, plan.b
    pairs, matrix, scale = plan.pairs, plan.spec.matrix, plan.spec.matrix_scale
    assert matrix is not None
    pair_count = max(len(plan.a) * pairs.count_b, len(plan.b) * pairs.count_a)
    is_worth_it = (
        pairs.layout != "paired"
        and min(pairs.count_a, pairs.count_b) > 1
        and pair_count * plan.a.width >= tuning.FEWEST_WHITENED_TERMS
    )
    factor, signs = signed_factor(matrix, plan.dtype) if is_worth_it else (None, None)
    if factor is None:
        plan.change(lambda rows: Rows(rows.data[:, :0]))  # so that no sums are computed
        plan.update(form=Form("deferred", "square"))
        plan.is_reproducible = True
        return

    whitened_guard, guard = plan.guard(WHITENED_GUARDS), plan.guard(DOT_GUARDS)
    is_long = pair_count * plan.a.width**2 >= tuning.LARGE_WORK  # if every pair were redone
    may_widen = is_long and plan.dtype.itemsize == 4 and signs is None
    if may_widen and _is_clustered(plan, factor * scale, whitened_guard):
        plan.convert(FLOAT64)
        plan.update(matrix=row_products(factor.T, factor.T, plan.workers))  # never below 0
        plan.originals = plan.a, plan.b
        whitened_guard, guard = WIDENED_GUARDS
    centre, scaled_factor = plan.centre(), (factor * scale).astype(plan.dtype)
    plan.change(lambda rows: Rows(_whiten(rows.data, centre, scaled_factor, plan.workers)))
    plan.update(form=Form("guarded", "square", whitened_guard))
    plan.prepare("squared_norm")
    if signs is not None:
        plan.update(weights=signs)  # for the sums alone: the statistics and a redo take none
    # A pair redone here costs a matrix-vector product, so the limit is stricter.
    elif (
        plan.is_large
        and plan.a.width >= tuning.FEWEST_DOT_COLUMNS
        and plan.seldom_below(lambda norms: 2 * guard * norms, core="square", root=1, matrix=None)
    ):
        plan.update(form=Form("overlap", "dot", guard))


def _is_clustered(plan: Plan, factor: NDArray[Any], guard: float) -> bool:
    """Tell whether redoing the sampled pairs below the guard would cost more than float64 does."""
    with np.errstate(all="ignore"):
        centred = plan.sample_rows().astype(FLOAT64) - plan.centre()
        a, b = np.split(row_products(centred, factor.astype(FLOAT64), 1), 2)
        norms = np.add.outer((a * a).sum(axis=1), (b * b).sum(axis=1))
        squares = norms - 2 * row_products(a, b, 1)
        # Equal rows, to this arithmetic's rounding, are redone at once.
        is_redone = (squares < guard * norms) & (squares > 2.0**-44 * norms)
    return bool(is_redone.mean() * plan.a.width > tuning.MOST_REDONE_COLUMNS)


def _whiten(
    rows: NDArray[Any], centre: NDArray[Any], factor: NDArray[Any], workers: int | None
) -> NDArray[Any]:
    whitened = np.empty(rows.shape, rows.dtype)
    step = max(tuning.WHITENED_CHUNK_VALUES // rows.shape[1], 1)
    for start in range(0, len(rows), step):
        with np.errstate(over="ignore", invalid="ignore"):
            centred = rows[start : start + step] - centre
        row_products(centred, factor, workers, out=whitened[start : start + step])
    return whitened


def _plan_scale_free(plan: Plan, terms: int = 0) -> None:
    """For a metric that does not change when all values are scaled, but whose sums overflow."""
    plan.convert()
    factor = plan.survey().overflow_guard(plan.dtype, terms)
    if factor != 1:
        plan.change(lambda rows: dense_rows.scaled(rows, factor, plan.workers))


def _plan_bray_curtis(plan: Plan) -> None:
    _plan_scale_free(plan, plan.a.width)
    if plan.is_large and plan.survey().lowest >= 0:
        plan.prepare("sum")  # the denominator is then the two rows' totals
        plan.update(form=Form("guarded", "absolute"))


def _plan_divergence(plan: Plan) -> None:
    _plan_plain(plan)
    if not plan.is_large:
        return
    guard, total = plan.guard(ENTROPY_GUARDS), plan.spec.total
    # The form's test, in terms of the distance.
    scale = guard * math.sqrt(total / plan.spec.divisor)
    if plan.seldom_below(lambda entropies: scale * (entropies / total + ENTROPY_FLOOR)):
        plan.update(form=Form("entropy", "entropy", guard, ENTROPY_FLOOR))


def bits_of(pairs: Pairs, workers: int | None) -> tuple[Rows, Rows] | None:
    """Return both sides as words of bits with their counts, if that is how they are compared."""
    plan = Plan(pairs, workers)
    return (plan.a, plan.b) if _pack_bits(plan) else None


def _pack_bits(plan: Plan) -> bool:
    definition = plan.metric.definition
    if plan.metric.weights is not None or plan.dtype.itemsize > 8:
        return False
    if plan.metric.packed_bits is not None:
        plan.change(lambda rows: dense_rows.as_words(rows, plan.workers))
    else:
        if not (definition.reads_truth or plan.a.dtype == plan.b.dtype == bool):
            plan.convert()
            if not plan.survey().are_binary:
                return False
        plan.change(lambda rows: dense_rows.packed_bits(rows, plan.workers))
    return True


def _plan_counts(plan: Plan) -> None:
    """Hamming and the boolean metrics: as bits where possible."""
    definition = plan.metric.definition
    if _pack_bits(plan):
        form, total = Form("counts", "common_bits"), plan.metric.packed_bits or plan.spec.total
        plan.update(
            dtype=FLOAT64, core="contingency", value=definition.name, form=form, total=total
        )
        plan.is_reproducible = True
        return
    if (bit_count := plan.metric.packed_bits) is not None:  # longdouble has no core for bits
        plan.change(lambda rows: Rows(np.unpackbits(rows.data, axis=1, count=bit_count)))
        plan.spec = direct_spec(plan.metric, plan.dtype, bit_count)
    if definition.reads_truth:
        plan.change(lambda rows: dense_rows.truths(rows, plan.workers))
    _plan_plain(plan)
    if plan.metric.weights is None and not definition.is_boolean:  # its sums are counts
        plan.is_reproducible = True


_PLANNERS: dict[str, Callable[[Plan], None]] = {
    "plain": _plan_plain,
    "p_norm": _plan_power,
    "nan_square": _plan_nan_square,
    "nan_angle": _plan_nan_angle,
    "product": _plan_product,
    "gower": _plan_gower,
    "angle": _plan_angle,
    "quadratic": _plan_quadratic,
    "scale_free": _plan_scale_free,
    "bray_curtis": _plan_bray_curtis,
    "divergence": _plan_divergence,
    "counts": _plan_counts,
}
