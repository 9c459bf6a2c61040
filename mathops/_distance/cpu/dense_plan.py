"""Chooses how to compute a metric on dense rows.

Every choice depends on the data and the shapes alone, and treats the two sides alike.
That is why results do not depend on the threads, and why ``cdist(X, X)`` equals
``pdist(X)``. A fast form that can cancel has a guard: the kernel redoes a pair whose
result is below `guard` times its rows' statistics, and a sample decides whether few
enough would be.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import FLOAT64
from mathops._distance.pairs import Problem

from .converting_source import ConvertingSource
from .dense_rows import Plan, as_rows, is_large, is_ready, problem_repays_survey, uses_tiles
from .engine import Kernel, Source
from .prepare import Values, pack_bits, survey
from .products import row_products
from .spec import has_exact_cosines, inverse_roots, is_binary, overflow_guard

FEWEST_DOT_COLUMNS = 24  # in narrower rows the dot form saves less than its guard costs
FEWEST_COSINE_COLUMNS = 16
LARGE_COPY = 2**15  # values
WIDEST_CONVERTED_BLOCK = 2**13  # columns, which bounds the scratch of each thread
WHITENED_CHUNK_VALUES = 2**20
FEWEST_WHITENED_TERMS = 2**13  # pairs times columns; fewer are done before the rows are whitened

# A dot product's error is at most about 100 roundings (150 in float64) of |x|^2 + |y|^2.
# Divided by these guards, that is within the tolerance. A root halves the error.
DOT_GUARDS = {4: 1 / 4, 8: 1 / 8}
SQUARED_DOT_GUARDS = {4: 1 / 2, 8: 1 / 4}
MINIMUM_GUARD = 1 / 3  # twice that error, of sum(|x|) + sum(|y|)
# The same error over twice the tolerance: the smallest safe distance per unit of entropy.
ENTROPY_GUARDS = {4: 1 / 6, 8: 1 / 20}
# Rows average 1 and x log2(x) > -0.54. So, per column, the sizes of the terms that make up a
# divergence exceed its two entropies by less than this.
ENTROPY_FLOOR = 4 * 0.54
# Whitened rows are off by a few roundings of their own length.
WHITENED_GUARDS = {4: 2.0**-6, 8: 2.0**-10}
# The cosine form multiplies two squared norms, which must stay in range.
LARGEST_SQUARED_NORM = 2.0**40


def dense_source(problem: Problem, workers: int | None) -> Source:
    plan = Plan(problem, workers)
    if _converts_by_blocks(plan):
        kernel = Kernel(plan.dtype, **plan.options)
        return ConvertingSource(kernel, plan.a, plan.b, problem.count_a, problem.count_b)
    _PLANNERS[plan.measure.metric.core](plan)
    return plan.source()


def _converts_by_blocks(plan: Plan) -> bool:
    """Tell whether a large input would be copied only to be read once or twice."""
    longer = max(plan.a, plan.b, key=len)
    return (
        plan.measure.metric.core == "power"
        and plan.measure.half_box is None
        and longer.size >= LARGE_COPY
        and longer.shape[1] <= WIDEST_CONVERTED_BLOCK
        and not is_ready(longer, plan.dtype)
        and not uses_tiles(plan.problem, longer.shape[1])
    )


def _plan_power(plan: Plan) -> None:
    plan.convert(plan.dtype)
    options = plan.options
    if options["half_box"] is not None:
        plan.prepare("wrap")
    if not (problem_repays_survey(plan.problem) or is_large(plan.problem)):
        return
    values = plan.survey()
    is_rescaled = _try_rescaling(plan, values)  # its redone pairs still need the margin
    if options["underflow_margin"] and not is_rescaled and _cannot_underflow(plan, values):
        options["underflow_margin"] = 0.0  # equal rows then need not be redone
    if options["half_box"] is not None or not is_large(plan.problem):
        return
    if options["core"] == "square":
        _try_dot_form(plan, values)
    elif options["core"] == "absolute":
        _try_minimum_form(plan, values)
    elif options["core"] == "largest" and _is_finite(values):
        options.update(core="finite_largest", exact="largest", weights=None)


def _is_finite(values: Values) -> bool:
    return not values.has_nan and math.isfinite(values.highest - values.lowest)


def _try_rescaling(plan: Plan, values: Values) -> bool:
    """Bring typical differences near 1, if most sums would otherwise leave the type's range."""
    options, info = plan.options, np.finfo(plan.dtype)
    p, largest = options["p"], max(values.highest, -values.lowest)
    if not (p == options["root"] > 1 and options["half_box"] is None and 0 < largest < math.inf):
        return False
    safe_exponent = 0.75 * info.maxexp / p  # the rest is for the width and the underflow margin
    if abs(math.log2(largest)) < safe_exponent:
        return False
    with np.errstate(all="ignore"):
        half_gaps = np.abs(np.diff(plan.sample_rows() / 2, axis=0)).max(axis=1)
    exponent = math.frexp(np.sort(half_gaps)[len(half_gaps) // 2])[1]
    limit = min(info.maxexp, np.finfo(float).maxexp) - 2  # for the factor and the scaled rows
    if not safe_exponent <= abs(exponent) < limit or math.log2(largest) - exponent >= limit:
        return False
    plan.originals = plan.a, plan.b
    with np.errstate(under="ignore"):
        plan.a, plan.b = plan.both(lambda rows: rows * 2.0**-exponent)
    options["result_scale"] = 2.0**exponent
    return True


def _cannot_underflow(plan: Plan, values: Values) -> bool:
    """Tell whether the smallest possible difference gives a term above the margin."""
    info, options = np.finfo(plan.dtype), plan.options
    if options["p"] < 0 or not values.smallest_nonzero > 0:
        return False
    smallest = options["p"] * (math.log2(values.smallest_nonzero) - info.nmant - 2)
    if options["weights"] is not None:
        smallest += math.log2(min(options["weights"].min(), 1))
    return bool(smallest > math.log2(options["underflow_margin"]) + info.minexp)


def _try_dot_form(plan: Plan, values: Values) -> None:
    """Use |x|^2 + |y|^2 - 2 x.y about the data's centre, if it is safe for most pairs."""
    weights = plan.options["weights"]
    if plan.a.shape[1] < FEWEST_DOT_COLUMNS or (values.is_whole and weights is not None):
        return
    centre = plan.centre()
    plan.prepare("squared_norm", centre=centre)
    # Whole numbers keep exact results only while these sums are exact.
    if values.is_whole and 2 * max(map(np.max, plan.stats)) > 2 ** np.finfo(plan.dtype).nmant:
        return
    guard = plan.guard(SQUARED_DOT_GUARDS if plan.measure.metric.is_squared else DOT_GUARDS)
    if plan.seldom_below(lambda norms: guard * norms, root=1, result_scale=1):
        scale = None if weights is None else np.sqrt(weights)
        plan.options.update(core="dot", exact="square", form="overlap", guard=guard)
        plan.options.update(centre=centre, column_scale=scale)


def _try_minimum_form(plan: Plan, values: Values) -> None:
    """Use sum(x) + sum(y) - 2 sum(min(x, y)), which takes two operations a column, not three.

    Its error is relative to the longest rows, and float32 has no digits to spare for it.
    """
    if plan.dtype != FLOAT64 or plan.options["weights"] is not None or not _is_finite(values):
        return
    if plan.a.shape[1] < FEWEST_DOT_COLUMNS:
        return
    centre = plan.centre()
    plan.prepare("absolute_sum", centre=centre)
    longest = float(plan.stats[0].max()) + float(plan.stats[1].max())
    floor = MINIMUM_GUARD * longest
    if longest < 2.0**51 and plan.seldom_below(lambda _: floor):  # whole numbers stay exact
        plan.prepare("sum", centre=centre)
        plan.options.update(core="minimum", exact="absolute", form="overlap")
        plan.options.update(centre=centre, floor=floor)


def _plan_nan_square(plan: Plan) -> None:
    plan.convert(plan.dtype)
    if is_large(plan.problem) and not plan.survey().has_nan:
        plan.options.update(core="square", value="norm", half_box=None)
        _plan_power(plan)


def _plan_angle(plan: Plan) -> None:
    plan.convert(plan.dtype)
    preparation = plan.measure.metric.preparation
    assert preparation is not None
    # In few columns many rows are nearly parallel, and the direct form is the faster anyway.
    # Whole numbers keep the cosine form, in which their ties and right angles are exact.
    is_direct = (
        plan.a.shape[1] < FEWEST_COSINE_COLUMNS
        and problem_repays_survey(plan.problem)
        and not plan.survey().is_whole
    )
    is_unit = is_direct or preparation != "unit" or plan.measure.weights is not None
    if not is_unit:  # plain cosine can use the rows as they are, unless a norm is extreme
        plan.prepare("squared_norm")
        norms = survey([stats[np.newaxis] for stats in plan.stats], 1)
        if has_exact_cosines(norms, plan.survey):
            plan.convert(np.promote_types(plan.dtype, FLOAT64))
            plan.options.update(core="dot", form="cosine", guard=0)
            return
        is_unit = (
            not 1 / LARGEST_SQUARED_NORM < norms.lowest <= norms.highest < LARGEST_SQUARED_NORM
        )
    if is_unit:
        plan.prepare(preparation)
    plan.options["weights"] = None  # they are in the rows now
    if is_direct:
        return
    guard = plan.guard(DOT_GUARDS)
    cosine_form = {"core": "dot", "form": "cosine", "guard": guard}
    if not is_large(plan.problem):
        plan.options.update(cosine_form)
    elif plan.seldom_below(lambda _: guard, **cosine_form):
        plan.options.update(cosine_form)
        if is_unit or not norms.is_whole:
            plan.original_stats = plan.stats
            plan.stats = inverse_roots(plan.stats[0]), inverse_roots(plan.stats[1])
            plan.options["form"] = "scaled_dot"
    elif not is_unit:
        plan.prepare(preparation)


def _plan_quadratic(plan: Plan) -> None:
    """Whiten the rows, so that most pairs cost what Euclidean ones do."""
    plan.convert(plan.dtype)
    plan.originals = plan.a, plan.b
    plan.options.update(form="guarded", guard=plan.guard(WHITENED_GUARDS))
    problem = plan.problem
    pairs = max(len(plan.a) * problem.count_b, len(plan.b) * problem.count_a)
    is_worth_it = (
        problem.layout != "paired"
        and min(problem.count_a, problem.count_b) > 1
        and pairs * plan.a.shape[1] >= FEWEST_WHITENED_TERMS
    )
    factor = _square_root_factor(plan.options["matrix"]) if is_worth_it else None
    if factor is None:  # no columns and no statistics: every pair is doubtful
        plan.a, plan.b = plan.both(lambda rows: rows[:, :0])
        plan.stats = plan.both(lambda rows: np.full(len(rows), np.nan, plan.dtype))
        return

    centre = plan.centre()
    factor = (factor * plan.options["matrix_scale"]).astype(plan.dtype)
    plan.a, plan.b = plan.both(lambda rows: _whiten(rows, centre, factor, plan.workers))
    plan.prepare("squared_norm")
    guard = plan.guard(DOT_GUARDS)
    if is_large(problem) and plan.a.shape[1] >= FEWEST_DOT_COLUMNS:
        squares = {"form": "direct", "exact": "square", "root": 1, "matrix": None}
        # A pair redone here costs a matrix-vector product, so the limit is stricter.
        if plan.seldom_below(lambda norms: 2 * guard * norms, **squares):
            plan.options.update(core="dot", form="overlap", guard=guard)


def _square_root_factor(matrix: NDArray[Any]) -> NDArray[Any] | None:
    """Return F with F' F = matrix, or None if the matrix is not positive semidefinite."""
    if not matrix.size or not np.isfinite(matrix).all():
        return None
    matrix = matrix.astype(np.float64)
    with contextlib.suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(matrix).T  # unlike eigh, it wakes no threads for a small matrix
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -values[-1] * len(values) * np.finfo(np.float64).eps:
        return None
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def _whiten(
    rows: NDArray[Any], centre: NDArray[Any], factor: NDArray[Any], workers: int | None
) -> NDArray[Any]:
    whitened = np.empty(rows.shape, rows.dtype)
    step = max(WHITENED_CHUNK_VALUES // rows.shape[1], 1)
    for start in range(0, len(rows), step):
        with np.errstate(over="ignore", invalid="ignore"):
            centred = rows[start : start + step] - centre
        row_products(centred, factor, workers, out=whitened[start : start + step])
    return whitened


def _plan_scale_free(plan: Plan) -> None:
    plan.convert(plan.dtype)
    values = plan.survey()
    is_bray_curtis = plan.options["core"] == "bray_curtis"
    factor = overflow_guard(values, plan.dtype, plan.a.shape[1] if is_bray_curtis else 0)
    if factor != 1:
        with np.errstate(under="ignore"):
            plan.a, plan.b = plan.both(lambda rows: rows * factor)
    if is_bray_curtis and values.lowest >= 0 and is_large(plan.problem):
        plan.prepare("sum")  # the denominator is then the two rows' totals
        plan.options.update(core="absolute", exact="bray_curtis", form="guarded")


def _plan_divergence(plan: Plan) -> None:
    plan.convert(plan.dtype)
    plan.prepare("simplex")
    if not is_large(plan.problem):
        return
    guard, total = plan.guard(ENTROPY_GUARDS), plan.options["total"]
    # The form's test, in terms of the distance.
    scale = guard * math.sqrt(total / plan.options["divisor"])
    if plan.seldom_below(lambda entropies: scale * (entropies / total + ENTROPY_FLOOR)):
        plan.options.update(core="entropy", exact="divergence", form="entropy")
        plan.options.update(guard=guard, floor=ENTROPY_FLOOR)


def _plan_chords(plan: Plan) -> None:
    plan.convert(np.promote_types(plan.dtype, FLOAT64))  # float32 would resolve only metres
    plan.prepare("sphere")


def _plan_counts(plan: Plan) -> None:
    """Hamming and the boolean metrics: as bits where possible."""
    name = plan.measure.metric.name
    is_raw = name in ("hamming", "dice") and not (plan.a.dtype == plan.b.dtype == bool)
    if is_raw:
        plan.convert(plan.dtype)
        is_raw = not is_binary(plan.survey())
    if is_raw:
        if name == "dice":  # its terms can cancel
            plan.convert(np.promote_types(plan.dtype, FLOAT64))
        return
    plan.a, plan.b = plan.both(lambda rows: rows if rows.dtype == bool else rows != 0)
    if plan.measure.weights is not None or plan.dtype.itemsize > 8:
        plan.convert(plan.dtype)
        return
    plan.dtype = FLOAT64
    threads = plan.pass_threads(passes=3)
    plan.replace_rows(lambda rows: pack_bits(as_rows(rows, rows.dtype, 1), threads))
    plan.options.update(core="common_bits", exact="contingency", form="counts", value=name)


_PLANNERS: dict[str, Callable[[Plan], None]] = {
    "power": _plan_power,
    "nan_square": _plan_nan_square,
    "unit_square": _plan_angle,
    "quadratic": _plan_quadratic,
    "canberra": _plan_scale_free,
    "bray_curtis": _plan_scale_free,
    "divergence": _plan_divergence,
    "chords": _plan_chords,
    "unequal": _plan_counts,
    "contingency": _plan_counts,
}
