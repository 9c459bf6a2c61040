"""Turns a metric and its rows into what the distance kernels read, and launches them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import FLOAT64
from mathops._cuda.arrays import convert, to_gpu, to_host
from mathops._cuda.collectives import blocks_for, lanes_for
from mathops._cuda.driver import xp
from mathops._distance.parameters import LARGEST_INTEGER_POWER, BoundMetric
from mathops._distance.whitening import WHITENED_GUARDS, square_root_factor

from . import dot_tile, prepare, tile
from .cores import Parameters, Side, Variant

CENTRE_SAMPLE_ROWS = 32  # their median lies well among the data, and costs a small copy
_TABLES = "weights", "half_box", "matrix", "matrix_scale", "centre", "scale"


class Launcher:
    """Two matrices on the GPU and a kernel's options, as a metric's planner rewrites them.

    Before any planner, the kernel gives the products of the rows. If `is_pairwise`, the bits of a
    distance may depend on no row but its own two.
    """

    def __init__(self, a: Any, b: Any, is_pairwise: bool = False) -> None:
        self.a, self.b, self.is_pairwise = a, b, is_pairwise
        self.originals: tuple[Any, Any] | None = None
        self.norms: tuple[Any, Any] | None = None
        self.choices: dict[str, Any] = {"core": "dot", "value": "total"}  # for the Variant
        self.numbers: dict[str, float] = {}  # and these two for the Parameters
        self.tables: dict[str, Any] = {}
        self.is_guarded = False  # all pairs take the dot tile

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.a.dtype

    @property
    def variant(self) -> Variant:
        return Variant(self.dtype.type, is_weighted="weights" in self.tables, **self.choices)

    def both(self, function: Callable[[Any], Any]) -> tuple[Any, Any]:
        first = function(self.a)
        return first, first if self.b is self.a else function(self.b)

    def change_rows(self, function: Callable[[Any], Any]) -> None:
        self.a, self.b = self.both(function)

    def set_table(self, name: str, values: NDArray[Any] | None) -> None:
        if values is not None:
            with np.errstate(over="ignore", under="ignore"):
                self.tables[name] = to_gpu(values.astype(self.dtype))

    def sides(self, starts: tuple[Any, Any], *spans: tuple[int, int]) -> tuple[Side, Side]:
        """Describe each side, given the first row of each set and an (offset, size) in it."""
        rows = self.a, self.b
        originals, norms = self.originals or rows, self.norms or rows
        a, b = (Side(rows[i], originals[i], norms[i], starts[i], *spans[i]) for i in range(2))
        return a, b

    def launch(self, layout: str, a: Side, b: Side, out: Any) -> None:
        """Fill `out`, a contiguous array of the rows' type, with the results of each set."""
        variant, sets, depth = self.variant, len(a.starts), self.a.shape[1]
        if layout == "paired":
            run, option = tile.paired(variant), lanes_for(depth)
            blocks = blocks_for(out.size, option)
        else:
            run = (dot_tile.guarded_pairs if self.is_guarded else tile.all_pairs)(variant)
            size = dot_tile.tile_size(variant.real) if self.is_guarded else tile.tile_size(variant)
            option = int(layout == "condensed")
            blocks = sets * math.ceil(a.size / size) * math.ceil(b.size / size)
        run(blocks, a, b, sets, depth, option, out.size // sets, self.parameters(), out)

    def distances(self, layout: str, span_a: tuple[int, int], span_b: tuple[int, int]) -> Any:
        """Return the "matrix" of two spans of rows, or its diagonal if "paired"."""
        start = xp.zeros(1, np.int64)
        out = xp.empty(span_a[1] if layout == "paired" else (span_a[1], span_b[1]), self.dtype)
        self.launch(layout, *self.sides((start, start), span_a, span_b), out)
        return out

    def own_distances(self) -> Any:
        """Return each row's distance to itself, with the bits that it has in a "matrix"."""
        starts, out = xp.arange(len(self.a), dtype=np.int64), xp.empty(len(self.a), self.dtype)
        self.launch("matrix", *self.sides((starts, starts), (0, 1), (0, 1)), out)
        return out

    def parameters(self) -> Parameters:
        defaults = dict.fromkeys(["epsilon", "lowest", "smallest_safe", "guard"], 0.0)
        numbers = {**defaults, "p": 2.0, "divisor": 1.0, "highest": math.inf, **self.numbers}
        unused = dict.fromkeys(_TABLES, self.a)
        with np.errstate(over="ignore", under="ignore"):
            rounded = {name: self.dtype.type(value) for name, value in numbers.items()}
        return Parameters(
            width=(self.originals or (self.a,))[0].shape[1],
            whole_p=int(min(max(numbers["p"], 1), LARGEST_INTEGER_POWER)),
            **rounded,
            **unused | self.tables,
        )


def row_products(a: Any, b: Any, layout: str = "matrix") -> Any:
    """Return ``a @ b.T``, or its diagonal if "paired", in an order that only the width decides."""
    return Launcher(a, b).distances(layout, (0, len(a)), (0, len(b)))


def make_plan(a: Any, b: Any, metric: BoundMetric, *, is_pairwise: bool = False) -> Launcher:
    """Plan for contiguous rows of the arithmetic type, and a metric that needs no estimate."""
    plan, definition = Launcher(a, b, is_pairwise), metric.definition
    plan.choices.update(core=definition.core, value=definition.value)
    if definition.needs_float64:
        plan.change_rows(lambda rows: convert(rows, FLOAT64))
    _PLANNERS[definition.planner](plan, metric)
    return plan


def _plan_plain(plan: Launcher, metric: BoundMetric) -> None:
    """Follow the metric's line in the table."""
    _prepare(plan, metric)
    if metric.definition.core == "power":
        _plan_power(plan, metric)
    else:
        plan.choices["value"] = "total"
        plan.set_table("weights", metric.weights)
    if metric.definition.value != "norm":
        plan.choices["value"] = metric.definition.value


def _prepare(plan: Launcher, metric: BoundMetric) -> None:
    preparation = metric.definition.preparation
    if preparation == "sphere":
        plan.change_rows(prepare.sphere)
    elif preparation is not None:
        shares = metric.relative_weights()
        weights = None if shares is None else to_gpu(shares.astype(np.float64))
        plan.change_rows(lambda rows: prepare.normalise(rows, preparation, weights))


def _plan_power(plan: Launcher, metric: BoundMetric) -> None:
    core, root = metric.power_core(plan.dtype) if plan.a.shape[1] else ("absolute", 1)
    value = "total" if root == 1 else "square_root" if root == 2 else "root"
    plan.choices.update(core=core, value=value)
    if core not in ("largest", "smallest"):
        plan.set_table("weights", metric.weights)
    if metric.half_box is not None:
        plan.set_table("half_box", metric.half_box)
        plan.change_rows(lambda rows: prepare.wrap(rows, plan.tables["half_box"]))
        plan.choices["gap"] = "periodic"
    elif metric.epsilon:
        plan.numbers["epsilon"] = metric.epsilon
        plan.choices["gap"] = "shifted"

    if core == "absolute" and metric.weights is not None:  # a small weight on a huge gap
        plan.choices["redo"] = "rescaled"
        plan.numbers["highest"] = float(np.finfo(plan.dtype).max)
    elif core not in ("absolute", "largest", "smallest", "nonzero"):
        _check_range(plan, metric)


def _check_range(plan: Launcher, metric: BoundMetric) -> None:
    """Have a sum of powers redone if it overflows, or if terms that matter may underflow."""
    info, p = np.finfo(plan.dtype), metric.p
    weights = np.ones(1) if metric.weights is None else metric.weights
    # In a sum this far above the smallest normal, terms that underflowed do not matter.
    lowest = float(info.tiny) / float(info.eps) * max(float(weights.max()), 1)
    # Two different values that are 0 or this large have a gap whose term exceeds that.
    exponent = (math.log2(lowest) - math.log2(min(weights.min(), 1))) / abs(p) + info.nmant + 2
    smallest_safe = 2.0**exponent if p > 0 and exponent < info.maxexp - 1 else math.inf
    plan.choices["redo"] = "rescaled"
    plan.numbers.update(p=p, lowest=lowest, highest=float(info.max), smallest_safe=smallest_safe)


def _plan_nan_square(plan: Launcher, metric: BoundMetric) -> None:
    _check_range(plan, metric)
    width = plan.numbers["divisor"] = plan.a.shape[1]
    plan.numbers["highest"] /= 2 * max(width, 1)


def _plan_angle(plan: Launcher, metric: BoundMetric) -> None:
    """1 - cos is half the squared distance between unit vectors, which does not cancel."""
    _prepare(plan, metric)
    plan.choices["core"] = "square"
    _undefined_without_columns(plan)


def _plan_product(plan: Launcher, metric: BoundMetric) -> None:
    """A sum near 0 may have lost terms to underflow. At 0, only huge weights make that matter."""
    info = np.finfo(plan.dtype)
    heaviest = 1 if metric.weights is None else float(metric.weights.max(initial=1))
    doubts_zero = metric.total_weight(plan.a.shape[1]) * float(info.eps) >= 1
    plan.choices.update(core="dot" if metric.weights is None else "product", redo="by roots")
    plan.numbers.update(lowest=float(info.tiny) / float(info.eps) * heaviest, guard=-doubts_zero)
    plan.set_table("weights", metric.weights)


def _plan_divergence(plan: Launcher, metric: BoundMetric) -> None:
    _prepare(plan, metric)
    plan.choices["value"] = "root_mean"
    plan.numbers["divisor"] = 2 / math.log(2)  # the core's logarithms are to base 2
    _undefined_without_columns(plan)


def _undefined_without_columns(plan: Launcher) -> None:
    if not plan.a.shape[1]:
        plan.change_rows(lambda rows: xp.full((len(rows), 1), np.nan, rows.dtype))


def _plan_bray_curtis(plan: Launcher, metric: BoundMetric) -> None:
    plan.choices["redo"] = "shrunk"
    plan.set_table("weights", metric.relative_weights())


def _plan_counts(plan: Launcher, metric: BoundMetric) -> None:
    if metric.definition.reads_truth:
        plan.change_rows(prepare.truth_values)
    if not metric.definition.is_boolean:
        plan.choices["value"] = "mean"
        plan.numbers["divisor"] = metric.total_weight(plan.a.shape[1])
    plan.set_table("weights", metric.weights)


def _plan_quadratic(plan: Launcher, metric: BoundMetric) -> None:
    """Whiten the rows, so that most pairs cost what Euclidean ones do."""
    assert metric.matrix is not None
    assert metric.matrix_scale is not None
    info = np.finfo(plan.dtype)
    plan.choices.update(core="square", value="square_root", redo="whitened")
    plan.numbers.update(guard=WHITENED_GUARDS[plan.dtype.itemsize], lowest=info.tiny / info.eps)
    plan.set_table("matrix", metric.matrix)
    plan.set_table("matrix_scale", metric.matrix_scale)
    plan.originals = plan.a, plan.b
    factor = square_root_factor(metric.matrix, plan.dtype)
    if factor is None:  # with these norms, every pair is doubtful
        plan.norms = plan.both(lambda rows: xp.full(len(rows), np.nan, rows.dtype))
        return
    scaled_factor = to_gpu((factor * metric.matrix_scale).astype(plan.dtype))
    if not plan.is_pairwise:  # shorter rows leave fewer pairs in doubt
        centre = to_gpu(centre_of(plan))
        with np.errstate(over="ignore", invalid="ignore"):
            plan.change_rows(lambda rows: rows - centre)
    plan.change_rows(lambda rows: row_products(rows, scaled_factor))
    plan.norms = plan.both(lambda rows: row_products(rows, rows, "paired"))


def centre_of(plan: Launcher) -> NDArray[Any]:
    """Take the lower median of a few rows, which is the same for X as for X and a copy."""
    samples = plan.both(lambda rows: to_host(rows[:: math.ceil(len(rows) / CENTRE_SAMPLE_ROWS)]))
    rows = np.sort(np.concatenate(samples), axis=0)
    centre = rows[(len(rows) - 1) // 2]
    return np.where(np.isfinite(centre), centre, 0)


_PLANNERS: dict[str, Callable[[Launcher, BoundMetric], None]] = {
    "plain": _plan_plain,
    "p_norm": _plan_power,
    "nan_square": _plan_nan_square,
    "angle": _plan_angle,
    "product": _plan_product,
    "quadratic": _plan_quadratic,
    "scale_free": _plan_plain,
    "bray_curtis": _plan_bray_curtis,
    "divergence": _plan_divergence,
    "counts": _plan_counts,
}
