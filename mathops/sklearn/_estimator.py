"""What the estimators share: reading rows, metrics and ``n_jobs`` as scikit-learn reads them."""

import numbers
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from mathops._base.frames import is_frame, is_table
from mathops._base.reader import as_array, as_real_array
from mathops._base.threads import available_threads
from mathops._base.units import unit_of
from mathops._base.validation import FLOAT64, as_integer
from mathops._distance.checks import check_values
from mathops._distance.labels import match_columns, read_unit
from mathops._distance.metrics import METRICS, Metric
from mathops._distance.parameters import BoundMetric, choose_metric
from mathops._distance.reading import reads_tables, rows_of

OUR_METRICS = {"p": "minkowski", "infinity": "chebyshev"}  # scikit-learn's own aliases
NAN_METRICS = "nan_euclidean", "nan_correlation", "gower"
ALGORITHMS = "auto", "ball_tree", "kd_tree", "brute"


class MetricEstimator(BaseEstimator):
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    # Defaults for the attributes that the pickles of earlier releases lack.
    algorithm: str = "auto"
    leaf_size: int = 30
    _unit: str | None = None

    def _check_unused(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm must be one of {ALGORITHMS}, got {self.algorithm!r}")
        if as_integer(self.leaf_size, "leaf_size") < 1:
            raise ValueError(f"leaf_size must be at least 1, got {self.leaf_size}")

    def _read_metric(self, X: Any, p: float | None) -> tuple[Any, Any, dict[str, Any]]:
        """Return the rows, the metric and its parameters, and note the rows' unit."""
        metric = self._our_metric()
        params: dict[str, Any] = {"p": p} if metric == "minkowski" and p is not None else {}
        params |= self.metric_params or {}
        if isinstance(metric, numbers.Real):
            metric, params = "minkowski", choose_metric(metric, params)[1]
        # scikit-learn's checks leave a plain array, so its labels are read first.
        self._unit = read_unit({"X": X}, choose_metric(metric, {})[0], params)
        inputs, params = match_columns({"X": X}, params, metric=choose_metric(metric, {})[0])
        return inputs["X"], metric, {name: magnitude(x, name) for name, x in params.items()}

    def _workers(self) -> int | None:
        """As in joblib, counting back past the last core leaves one."""
        if self.n_jobs is None:
            return None
        if as_integer(self.n_jobs, "n_jobs") == 0:
            raise ValueError("n_jobs must not be 0; use None or -1 for all cores")
        return max(self.n_jobs, -available_threads())

    def _our_metric(self) -> Any:
        is_name = isinstance(self.metric, str)
        return OUR_METRICS.get(self.metric, self.metric) if is_name else self.metric

    def _validate(self, X: Any, reset: bool, **checks: Any) -> Any:
        """`checks` are for ``check_array``."""
        metric = choose_metric(self._our_metric(), {})[0]
        if reads_tables(metric):  # scikit-learn would refuse text and missing values
            return validate_data(self, X, reset=reset, skip_check_array=True)
        rows, exact = X, isinstance(metric, Metric) and (metric.reads_equality or metric.subtracts)
        if not scipy.sparse.issparse(X):
            rows = _read_dense(X, exact)
        checks.setdefault("ensure_all_finite", "allow-nan" if self._allows_nan() else True)
        checked = check_array(rows, "csr", estimator=self, input_name="X", **checks)
        rows = rows if exact and rows.dtype == object else checked  # which has rounded them
        has_names = is_frame(X) and X.shape == rows.shape  # unlike a column of vectors
        validate_data(self, X if has_names else rows, reset=reset, skip_check_array=True)
        return rows

    def _as_compared(self, rows: Any) -> Any:
        """scikit-learn's "dice" converts to bool, where SciPy's takes the values as they are."""
        if self.metric == "dice" and "packed_bits" not in (self.metric_params or {}):
            as_truths = BoundMetric(METRICS["jaccard"], 1)
            check_values(rows_of(rows, "X", 1).data, "X", as_truths, FLOAT64, self._workers())
            return rows != 0
        return rows

    def _allows_nan(self) -> bool:
        return self.metric in NAN_METRICS

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._allows_nan()
        return tags


def magnitude(x: Any, name: str) -> Any:
    return x if unit_of(x, name) is None else as_real_array(x, name)


def are_zero(X: Any) -> Any:
    return np.asarray((X != 0).sum(axis=1)).ravel() == 0


def _read_dense(X: Any, exact: bool) -> Any:
    """Refuse text. Other errors are left to scikit-learn, whose checks expect its own messages."""
    if is_table(X):
        return as_real_array(X, "X", exact=exact)
    rows = as_array(X, "X", exact=exact)
    has_text = rows.dtype.kind in "SUT" or (
        rows.dtype == object and any(isinstance(cell, str | bytes) for cell in rows.flat)
    )
    return as_real_array(rows, "X", exact=exact) if has_text else rows
