"""Turns a `metric` argument and its parameters into a checked `BoundMetric`."""

import copy
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mathops._base.caching import cached_property
from mathops._base.reader import as_array, as_real_array
from mathops._base.validation import as_integer, as_real_number

from .compiled import CompiledFunction, is_low_level
from .metrics import METRICS, Metric, find_metric
from .packed import WIDER_WORDS

# A ``scipy.LowLevelCallable`` is a tuple.
MetricLike: TypeAlias = str | float | Callable[..., Any] | tuple[Any, ...] | CompiledFunction | None

# Larger integer powers take more multiplications than exp and log do.
LARGEST_INTEGER_POWER = 64

# Taking the p-th root multiplies a sum's error by 1 / p. Below SMALLEST_POWER, that error exceeds
# the effect of lowering p further. Below SMALLEST_FLOAT32_POWER, float32 keeps too few digits.
SMALLEST_POWER = 2.0**-26
SMALLEST_FLOAT32_POWER = 2.0**-4

# Beyond this range, weights could take float32 sums out of range on their own.
FLOAT32_WEIGHT_RANGE = 2.0**40

# float32 loses as many digits of a quadratic form as its condition number has.
LARGEST_FLOAT32_CONDITION = 100
FLOAT64_ROUNDING = 1e-13  # of a matrix's eigenvalues, as a share of the largest

# What other libraries call an argument, for the message that refuses it.
OUR_NAMES = {"n_jobs": "workers", "num_threads": "workers", "threads": "workers", "weights": "w"}


class Conditioning:
    """Whether a symmetric matrix is conditioned well enough for float32, computed on demand."""

    def __init__(self, matrix: NDArray[Any]) -> None:
        self.matrix = matrix

    @cached_property
    def fits_float32(self) -> bool:
        largest = np.abs(self.matrix).sum(axis=1).max(initial=0)  # no eigenvalue is above this
        smallest = largest / LARGEST_FLOAT32_CONDITION
        if not np.isfinite(largest) or 2 - largest > smallest:  # Gershgorin, for a unit diagonal
            return True
        # A singular matrix that was rounded to float32 is indefinite. Only that type's arithmetic
        # takes its slightly negative forms for 0.
        return self._exceeds(smallest) or not self._exceeds(-largest * FLOAT64_ROUNDING)

    def _exceeds(self, bound: float) -> bool:
        """Tell whether all eigenvalues do."""
        try:
            np.linalg.cholesky((self.matrix - bound * np.eye(len(self.matrix))).astype(float))
        except np.linalg.LinAlgError:
            return False
        return True


class BoundMetric(NamedTuple):
    """A named metric with its parameters. The arrays cover only `kept_columns`, if given."""

    definition: Metric
    p: float
    weights: NDArray[Any] | None = None  # positive; 1 / V for seuclidean
    half_box: NDArray[Any] | None = None  # infinite where a column is not periodic
    matrix: NDArray[Any] | None = None  # VI, made symmetric and scaled to a unit diagonal
    matrix_scale: NDArray[Any] | None = None  # the factors that this moves to the columns
    conditioning: Conditioning | None = None
    kept_columns: NDArray[np.bool_] | None = None  # those whose weight is not 0
    epsilon: float = 0.0
    codebook: NDArray[Any] | None = None  # the large values that `values.encode` has replaced
    packed_bits: int | None = None  # the columns, if the rows hold eight in each byte
    categorical: NDArray[np.bool_] | None = None
    ranges: NDArray[Any] | None = None  # 1 for a categorical column
    slack: float | None = None  # under "sqeuclidean", d may be off by tol * (d + slack)

    @property
    def needs_estimate(self) -> bool:
        if self.definition.needs_matrix:
            return self.matrix is None
        if self.definition.reads_tables:
            return self.ranges is None
        return self.weights is None and "V" in self.definition.parameters

    @property
    def is_signed(self) -> bool:
        return self.definition.is_signed

    @property
    def gives_fractions(self) -> bool:
        """Tell whether distances are ratios of counts."""
        return self.definition.planner == "counts" and self.weights is None

    @property
    def scales(self) -> NDArray[Any] | None:
        """Return 1 / range for each column, or -1 where any difference counts as 1."""
        if self.ranges is None:
            return None
        scales = 1 / np.where(self.ranges == 0, -1, self.ranges).astype(np.longdouble)
        return scales if self.categorical is None else np.where(self.categorical, -1, scales)

    @property
    def fits_float32(self) -> bool:
        if 0 < abs(self.p) < SMALLEST_FLOAT32_POWER:
            return False
        if self.conditioning is not None and not self.conditioning.fits_float32:
            return False
        arrays = [x for x in (self.weights, self.matrix_scale, self.half_box) if x is not None]
        if self.ranges is not None:
            arrays.append(self.ranges[self.ranges > 0])
        for values in arrays:
            values = values[:1] if values.strides == (0,) else values
            is_large = (values > FLOAT32_WEIGHT_RANGE) & np.isfinite(values)
            if (is_large | (values < 1 / FLOAT32_WEIGHT_RANGE)).any():
                return False
        if self.half_box is None:
            return True
        # Across the box's edge, a rounded period would be all the error of a short distance.
        half_box = self.half_box[:1] if self.half_box.strides == (0,) else self.half_box
        return bool((half_box.astype(np.float32) == half_box).all())

    def without_missing(self) -> "BoundMetric":
        """Return what "nan_correlation" is between rows that have no NaN."""
        return self._replace(definition=METRICS["correlation"])

    def total_weight(self, column_count: int) -> float:
        if self.weights is None:
            return column_count
        try:
            return math.fsum(self.weights.tolist())
        except OverflowError:
            return math.inf

    def power_core(self, dtype: np.dtype[Any]) -> tuple[str, float]:
        """Name the core for this p-norm, and the root to take of its sum."""
        p = self.p
        if p == 2:
            return "square", 1 if self.definition.is_squared else 2
        if p in (0, 1):
            return "absolute" if p else "nonzero", 1
        if abs(p) > 4 / float(np.finfo(dtype).eps):  # no different from the limit
            return "largest" if p > 0 else "smallest", 1
        if p == 3:
            return "cube", p
        return "whole_power" if 0 < p <= LARGEST_INTEGER_POWER and p % 1 == 0 else "real_power", p

    def relative_weights(self) -> NDArray[Any] | None:
        """Scale the weights to at most 1, for a metric that only their ratios matter to."""
        if self.weights is None:
            return None
        with np.errstate(under="ignore"):
            return np.ldexp(self.weights, -np.frexp(self.weights.max(initial=0))[1])


class CallableMetric(NamedTuple):
    """A function of two rows."""

    function: Callable[..., Any] | CompiledFunction
    params: dict[str, Any]
    # It is not called for row i of A and row j of B if j - i is in this range. They get NaN.
    skipped: range = range(0)
    needs_estimate: bool = False
    gives_fractions: bool = False
    is_signed: bool = False

    @property
    def is_compiled(self) -> bool:
        return isinstance(self.function, CompiledFunction)


def choose_metric(
    metric: MetricLike, params: dict[str, Any]
) -> tuple[Metric | CallableMetric, dict[str, Any]]:
    """Interpret `metric`, and check the names of its parameters."""
    if params:  # as in SciPy, None is the same as leaving these out
        params = {k: v for k, v in params.items() if v is not None or k not in ("w", "V", "VI")}
    if isinstance(metric, str):
        named = find_metric(metric)
    elif metric is None:
        named = METRICS["minkowski" if "p" in params else "euclidean"]
    elif is_low_level(metric) or isinstance(metric, CompiledFunction):
        if params:
            raise TypeError(
                f"a LowLevelCallable takes no parameters, got {', '.join(params)}; "
                "pass them in its user_data"
            )
        function = metric if isinstance(metric, CompiledFunction) else CompiledFunction(metric)
        return CallableMetric(function, params), params
    elif callable(metric):
        known = _scipy_metric(metric, params)
        return known or CallableMetric(metric, params), params
    elif isinstance(metric, numbers.Real) and not isinstance(metric, bool):
        if "p" in params:
            raise TypeError(f"p was given twice: as the metric, {metric}, and as p={params['p']}")
        named, params = METRICS["minkowski"], {**params, "p": metric}
    else:
        raise TypeError(f"metric must be a name, a number p or a function, got {metric!r}")
    for name in params:
        if name not in named.parameters:
            accepted = ", ".join(named.parameters) or "none"
            hint = f". Use {OUR_NAMES[name]} in its place" if name in OUR_NAMES else ""
            raise TypeError(
                f"metric {named.name!r} does not take the parameter {name!r}; "
                f"it takes {accepted}{hint}"
            )
    return named, params


def _scipy_metric(function: Callable[..., Any], params: dict[str, Any]) -> Metric | None:
    """Recognise SciPy's own functions, for which SciPy too estimates V and VI."""
    if getattr(function, "__module__", None) != "scipy.spatial.distance":
        return None
    metric = METRICS.get(getattr(function, "__name__", ""))
    return metric if metric is not None and params.keys() <= set(metric.parameters) else None


def copy_parameters(params: dict[str, Any], metric: Metric | CallableMetric) -> dict[str, Any]:
    """Read parameters now and once, for later use that must not see a change to them.

    A function's parameters may be anything, so only the arrays among them are copied.
    """

    def copied(value: Any, name: str) -> Any:
        if isinstance(metric, CallableMetric):
            return value.copy() if isinstance(value, np.ndarray) else value
        return as_array(value, name).copy() if hasattr(value, "__array__") else copy.deepcopy(value)

    return {name: copied(value, name) for name, value in params.items()}


def bind_metric(metric: Metric, params: dict[str, Any], column_count: int) -> BoundMetric:
    """Check the parameters' values."""
    if metric.columns is not None and column_count != len(metric.columns):
        raise ValueError(
            f"{metric.name} needs {len(metric.columns)} columns, "
            f"{' and '.join(metric.columns)}; got {column_count} columns"
        )
    bound = BoundMetric(metric, metric.p)
    for name, read in _READERS.items():
        if name in params:
            bound = read(bound, params[name], column_count)
    return bound


def _read_p(bound: BoundMetric, value: Any, column_count: int) -> BoundMetric:
    p = as_real_number(value, "p")
    if 0 < abs(p) < SMALLEST_POWER:
        p = math.copysign(SMALLEST_POWER, p)
    return bound._replace(p=p)


def _read_inverse_covariance(bound: BoundMetric, values: Any, column_count: int) -> BoundMetric:
    matrix = np.atleast_2d(_read_floats(values, "VI"))
    if matrix.shape != (column_count, column_count):
        raise ValueError(
            f"VI must have shape ({column_count}, {column_count}) for {column_count} columns; "
            f"got shape {matrix.shape}"
        )
    return with_inverse_covariance(bound, matrix)


def _read_box(bound: BoundMetric, values: Any, column_count: int) -> BoundMetric:
    if values is None:
        return bound
    box = _read_floats(values, "boxsize")
    box = box.ravel() if box.size == 1 else _read_vector(box, "boxsize", column_count)
    _refuse(box, ~(box >= 0), "boxsize must be positive, or 0 for a column that is not periodic")
    # One period for all stays a single value, as sparse rows may have very many columns.
    half_box = np.broadcast_to(np.where(box == 0, np.inf, box / 2), column_count)
    return bound._replace(half_box=half_box)


def _read_variances(bound: BoundMetric, values: Any, column_count: int) -> BoundMetric:
    variances = _read_vector(values, "V", column_count)
    _refuse(variances, variances < np.finfo(float).tiny, "V must be positive")
    return _with_weights(bound, 1 / variances)


def _read_categorical(bound: BoundMetric, mask: Any, column_count: int) -> BoundMetric:
    return bound._replace(categorical=mask)  # `tables` has read it, beside the columns' names


def _read_ranges(bound: BoundMetric, values: Any, column_count: int) -> BoundMetric:
    if values is None:
        return bound
    ranges = _read_vector(values, "ranges", column_count)
    if bound.categorical is not None:
        ranges[bound.categorical] = 1
    is_usable = (ranges == 0) | ((ranges >= np.finfo(float).tiny) & (ranges < np.inf))
    _refuse(ranges, ~is_usable, "ranges must be finite, and positive or 0")
    return bound._replace(ranges=ranges)


def _read_weights(bound: BoundMetric, values: Any, column_count: int) -> BoundMetric:
    if bound.packed_bits is not None:
        raise ValueError("w does not combine with packed_bits; unpack the rows to weight them")
    weights = _read_vector(values, "w", column_count)
    _refuse(weights, weights < 0, "the weights w must all be non-negative")
    _refuse(weights, ~np.isfinite(weights), "the weights w must be finite")
    return _with_weights(bound, weights)


def _read_packed_bits(bound: BoundMetric, value: Any, column_count: int) -> BoundMetric:
    if value is None:
        return bound
    count = as_integer(value, "packed_bits")
    if isinstance(value, bool) or count < 0:
        raise ValueError(f"packed_bits must be the number of bits in a row, got {value}")
    if column_count != (count + 7) // 8:
        raise ValueError(
            f"packed_bits={count} needs rows of {(count + 7) // 8} bytes, as "
            f"np.packbits(bits, axis=-1) makes them; got {column_count} columns. {WIDER_WORDS}"
        )
    return bound._replace(packed_bits=count)


# Weights come last, since those of 0 drop columns from the parameters before them.
_READERS = {
    "p": _read_p,
    "VI": _read_inverse_covariance,
    "boxsize": _read_box,
    "V": _read_variances,
    "packed_bits": _read_packed_bits,
    "categorical": _read_categorical,
    "ranges": _read_ranges,
    "w": _read_weights,
}


def with_inverse_covariance(bound: BoundMetric, matrix: NDArray[Any]) -> BoundMetric:
    scale = np.sqrt(np.abs(np.diagonal(matrix)))
    scale[~(scale > 0)] = 1
    with np.errstate(invalid="ignore"):
        scaled = matrix / scale / scale[:, np.newaxis]
        scaled = (scaled + scaled.T) / 2
    return bound._replace(matrix=scaled, matrix_scale=scale, conditioning=Conditioning(scaled))


def _with_weights(bound: BoundMetric, weights: NDArray[Any]) -> BoundMetric:
    kept = weights != 0
    if kept.all():
        return bound._replace(weights=weights)
    by_column = {name: getattr(bound, name) for name in ("half_box", "categorical", "ranges")}
    others = {name: values[kept] for name, values in by_column.items() if values is not None}
    return bound._replace(weights=weights[kept], kept_columns=kept, **others)


def _read_floats(values: Any, name: str) -> NDArray[Any]:
    array = as_real_array(values, name)
    return array.astype(np.promote_types(array.dtype, np.float64))


def _read_vector(values: Any, name: str, column_count: int) -> NDArray[Any]:
    vector = _read_floats(values, name)
    if vector.shape != (column_count,):
        raise ValueError(
            f"{name} must have shape ({column_count},), one value for each column; "
            f"got shape {vector.shape}"
        )
    return vector


def _refuse(values: NDArray[Any], is_bad: NDArray[np.bool_], rule: str) -> None:
    if np.count_nonzero(is_bad):
        column = int(is_bad.argmax())
        raise ValueError(f"{rule}; got {values[column]} for column {column}")
