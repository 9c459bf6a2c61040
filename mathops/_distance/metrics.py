"""The table of metrics: the one source for dispatch, tests, benchmarks and the manual."""

from typing import NamedTuple


class Metric(NamedTuple):
    """How a named metric is computed.

    Each row goes through `preparation`, `core` reduces a pair's columns to sums, and
    `value` turns those into the distance. ``_cpu/_simd/distance/api.h`` defines these
    words for both back ends. The core "power" stands for whichever core suits `p`.
    """

    name: str
    formula: str  # LaTeX, for rows u and v
    core: str
    value: str = "norm"
    preparation: str | None = None
    parameters: tuple[str, ...] = ("w",)
    aliases: tuple[str, ...] = ()
    p: float = 1.0
    is_squared: bool = False

    @property
    def is_boolean(self) -> bool:
        return self.core == "contingency"


def _p_norm(name: str, formula: str, p: float, aliases: str, is_squared: bool = False) -> Metric:
    parameters = ("p", "w", "boxsize") if name == "minkowski" else ("w", "boxsize")
    names = tuple(aliases.split())
    return Metric(name, formula, "power", "norm", None, parameters, names, p, is_squared)


def _boolean(name: str, formula: str, aliases: str = "") -> Metric:
    return Metric(name, formula, "contingency", value=name, aliases=tuple(aliases.split()))


_TABLE = [
    _p_norm("euclidean", r"\sqrt{\sum w_i (u_i - v_i)^2}", 2.0, "euclid eu e l2"),
    _p_norm("sqeuclidean", r"\sum w_i (u_i - v_i)^2", 2.0, "sqeuclid sqe", is_squared=True),
    _p_norm("cityblock", r"\sum w_i |u_i - v_i|", 1.0, "cblock cb c manhattan l1"),
    _p_norm("chebyshev", r"\max |u_i - v_i|", float("inf"), "chebychev cheby cheb ch"),
    _p_norm("minkowski", r"\left(\sum w_i |u_i - v_i|^p\right)^{1/p}", 2.0, "mi m pnorm"),
    Metric(
        "seuclidean",
        r"\sqrt{\sum (u_i - v_i)^2 / V_i}",
        "power",
        parameters=("V",),
        aliases=("se", "s"),
        p=2.0,
    ),
    Metric(
        "mahalanobis",
        r"\sqrt{(u - v)^T \mathit{VI} (u - v)}",
        "quadratic",
        parameters=("VI",),
        aliases=("mahal", "mah"),
        p=2.0,
    ),
    Metric(
        "nan_euclidean",
        r"\sqrt{\frac{d}{|P|} \sum_{i \in P} (u_i - v_i)^2}",
        "nan_square",
        "nan_norm",
        parameters=(),
        p=2.0,
    ),
    Metric(
        "cosine",
        r"1 - \frac{u \cdot v}{\|u\| \|v\|}",
        "unit_square",
        "angle",
        "unit",
        aliases=("cos",),
    ),
    Metric(
        "correlation",
        r"\mathrm{cosine}(u - \bar u, v - \bar v)",
        "unit_square",
        "angle",
        "centred_unit",
        aliases=("co",),
    ),
    Metric(
        "braycurtis",
        r"\frac{\sum w_i |u_i - v_i|}{\sum w_i |u_i + v_i|}",
        "bray_curtis",
        "quotient",
    ),
    Metric("canberra", r"\sum w_i \frac{|u_i - v_i|}{|u_i| + |v_i|}", "canberra"),
    Metric(
        "jensenshannon",
        r"\sqrt{\frac{D(u \| m) + D(v \| m)}{2}}",
        "divergence",
        preparation="simplex",
        parameters=(),
        aliases=("js",),
    ),
    Metric(
        "haversine",
        r"2 \arcsin \sqrt{h}",
        "chords",
        "arc",
        "sphere",
        parameters=(),
    ),
    Metric(
        "hamming",
        r"\frac{\sum w_i [u_i \ne v_i]}{\sum w_i}",
        "unequal",
        aliases=("matching", "hamm", "ha", "h"),
    ),
    _boolean("dice", r"\frac{R}{2 c_{TT} + R}"),
    _boolean("jaccard", r"\frac{R}{c_{TT} + R}", "jacc ja j"),
    _boolean("rogerstanimoto", r"\frac{2 R}{c_{TT} + c_{FF} + 2 R}"),
    _boolean("russellrao", r"\frac{c_{FF} + R}{c_{TT} + c_{FF} + R}"),
    _boolean("sokalsneath", r"\frac{2 R}{c_{TT} + 2 R}"),
    _boolean("yule", r"\frac{2 c_{TF} c_{FT}}{c_{TT} c_{FF} + c_{TF} c_{FT}}"),
]

METRICS = {metric.name: metric for metric in _TABLE}

# SciPy's "test_" names ask for its slow reference code. Here they are aliases.
_BY_ANY_NAME = {
    name: metric
    for metric in _TABLE
    for name in (metric.name, f"test_{metric.name}", *metric.aliases)
}


def find_metric(name: str) -> Metric:
    metric = _BY_ANY_NAME.get(name) or _BY_ANY_NAME.get(name.lower())
    if metric is not None:
        return metric

    import difflib

    known = [name for name in _BY_ANY_NAME if not name.startswith("test_")]
    nearest = difflib.get_close_matches(name.lower(), known)
    if nearest:
        raise ValueError(f"unknown metric {name!r}; the nearest names are {', '.join(nearest)}")
    raise ValueError(f"unknown metric {name!r}; the metrics are {', '.join(sorted(METRICS))}")
