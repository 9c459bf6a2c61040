"""The table of metrics: the one source for dispatch, tests, benchmarks and the manual."""

from typing import Any, Literal, NamedTuple


class Metric(NamedTuple):
    """How a named metric is computed.

    Each row goes through `preparation`, `core` reduces a pair's columns to sums, and
    `value` turns those into the distance. ``_simd/distance/registry.cpp`` defines these
    words for both back ends. The core "power" stands for whichever core suits `p`.

    The defaults of the other fields do just that, on dense and sparse rows and on a GPU.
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
    # Each planner but "plain" knows faster forms of particular metrics, and serves only those.
    planner: str = "plain"
    # The term of overlaps.pxd that spares sparse rows a merge. "power" follows `p`.
    overlap: str | None = None
    # The kind of bound on its error, as the accuracy page of the manual lists them.
    error: Literal["relative", "angle", "absolute", "conditioned", "terms", "none"] = "relative"
    columns: tuple[str, ...] | None = None  # what each holds, if their number is fixed
    reads_truth: bool = False  # a value counts only as 0 or not 0
    # What a boolean metric accepts: any number, one in [0, 1], or only 0 and 1.
    takes: Literal["any", "shares", "bits"] = "any"
    subtracts: bool = True  # so that rounding a large integer could lose all of a distance
    needs_float64: bool = False
    reads_equality: bool = False  # a value counts only as equal to another or not
    has_latitude: bool = False  # in its first column
    has_gpu_path: bool = True
    is_signed: bool = False  # it goes below 0, and a row need not be nearest to itself
    reads_tables: bool = False  # of numbers, categories and missing values; see `tables`

    @property
    def is_boolean(self) -> bool:
        return self.core == "contingency"

    @property
    def stored_name(self) -> str:
        """Return the name by which `find_metric` finds it again."""
        return "tanimoto" if self.takes == "bits" else self.name

    def for_ordering(self) -> "Metric":
        """Return the metric for a function that needs distances of at least 0."""
        return self._replace(takes="shares") if self.is_boolean and not self.reads_truth else self

    @property
    def is_p_norm(self) -> bool:
        return self.planner == "p_norm"

    @property
    def needs_matrix(self) -> bool:
        return "VI" in self.parameters


def _p_norm(name: str, formula: str, p: float, aliases: str, **traits: Any) -> Metric:
    metric = Metric(name, formula, "power", parameters=("w", "boxsize"), p=p, planner="p_norm")
    return metric._replace(aliases=tuple(aliases.split()), overlap="power", **traits)


def _angle(name: str, formula: str, preparation: str, alias: str) -> Metric:
    metric = Metric(name, formula, "unit_square", "angle", preparation, planner="angle")
    metric = metric._replace(subtracts=preparation == "centred_unit")
    return metric._replace(aliases=(alias,), overlap="product", error="angle")


def _boolean(name: str, formula: str, aliases: str = "", **traits: Any) -> Metric:
    metric = Metric(name, formula, "contingency", name, planner="counts", reads_truth=True)
    metric = metric._replace(parameters=("w", "packed_bits"), subtracts=False)
    return metric._replace(aliases=tuple(aliases.split()), overlap="truth", **traits)


_TABLE = [
    _p_norm("euclidean", r"\sqrt{\sum w_i (u_i - v_i)^2}", 2.0, "euclid eu e l2"),
    _p_norm("sqeuclidean", r"\sum w_i (u_i - v_i)^2", 2.0, "sqeuclid sqe", is_squared=True),
    _p_norm("cityblock", r"\sum w_i |u_i - v_i|", 1.0, "cblock cb c manhattan l1"),
    _p_norm("chebyshev", r"\max |u_i - v_i|", float("inf"), "chebychev cheby cheb ch"),
    _p_norm(
        "minkowski",
        r"\left(\sum w_i |u_i - v_i|^p\right)^{1/p}",
        2.0,
        "mi m pnorm",
        parameters=("p", "w", "boxsize"),
    ),
    _p_norm("seuclidean", r"\sqrt{\sum (u_i - v_i)^2 / V_i}", 2.0, "se s", parameters=("V",)),
    Metric(
        "mahalanobis",
        r"\sqrt{(u - v)^T \mathit{VI} (u - v)}",
        "quadratic",
        parameters=("VI",),
        aliases=("mahal", "mah"),
        p=2.0,
        planner="quadratic",
        error="conditioned",
    ),
    Metric(
        "nan_euclidean",
        r"\sqrt{\frac{d}{|P|} \sum_{i \in P} (u_i - v_i)^2}",
        "nan_square",
        "nan_norm",
        parameters=(),
        p=2.0,
        planner="nan_square",
        overlap="product",
    ),
    _angle("cosine", r"1 - \frac{u \cdot v}{\|u\| \|v\|}", "unit", "cos"),
    _angle("correlation", r"\mathrm{cosine}(u - \bar u, v - \bar v)", "centred_unit", "co"),
    Metric(
        "nan_correlation",
        r"\mathrm{correlation}(u_P, v_P)",
        "nan_moments",
        "nan_angle",
        "standard",
        planner="nan_angle",
        overlap="product",
        error="angle",
        needs_float64=True,  # with float32's sums, most pairs would be in doubt
        has_gpu_path=False,
    ),
    Metric(
        "negative_dot",
        r"-\sum w_i u_i v_i",
        "product",
        "signed",
        p=2.0,
        planner="product",
        overlap="product",
        error="terms",
        subtracts=False,
        is_signed=True,
    ),
    Metric(
        "braycurtis",
        r"\frac{\sum w_i |u_i - v_i|}{\sum w_i |u_i + v_i|}",
        "bray_curtis",
        "quotient",
        planner="bray_curtis",
        overlap="absolute",
    ),
    Metric(
        "canberra",
        r"\sum w_i \frac{|u_i - v_i|}{|u_i| + |v_i|}",
        "canberra",
        planner="scale_free",
        overlap="canberra",
    ),
    Metric(
        "jensenshannon",
        r"\sqrt{\frac{D(u \| m) + D(v \| m)}{2}}",
        "divergence",
        preparation="simplex",
        parameters=(),
        aliases=("js",),
        planner="divergence",
        overlap="divergence",
        subtracts=False,
        error="absolute",
    ),
    Metric(
        "haversine",
        r"2 \arcsin \sqrt{h}",
        "chords",
        "arc",
        "sphere",
        parameters=(),
        error="absolute",
        columns=("latitude", "longitude in radians"),
        needs_float64=True,  # float32 would resolve only metres
        has_latitude=True,
        subtracts=False,
    ),
    Metric(
        "hamming",
        r"\frac{\sum w_i [u_i \ne v_i]}{\sum w_i}",
        "unequal",
        parameters=("w", "packed_bits"),
        aliases=("matching", "hamm", "ha", "h"),
        planner="counts",
        overlap="unequal",
        reads_equality=True,
        subtracts=False,
    ),
    Metric(
        "gower",
        r"\frac{\sum_{i \in P} w_i \delta_i}{\sum_{i \in P} w_i}",
        "gower",
        "quotient",
        parameters=("w", "categorical", "ranges"),
        planner="gower",
        reads_tables=True,
        has_gpu_path=False,
    ),
    # As in SciPy, it takes the values as they are, and its terms can then cancel.
    _boolean(
        "dice", r"\frac{R}{2 c_{TT} + R}", reads_truth=False, needs_float64=True, error="none"
    ),
    _boolean("jaccard", r"\frac{R}{c_{TT} + R}", "tanimoto jacc ja j"),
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
# On counts this name means another formula, so it takes none.
_BY_ANY_NAME["tanimoto"] = METRICS["jaccard"]._replace(takes="bits")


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
