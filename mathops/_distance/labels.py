"""Reconciles what arrays lack, before the values are read: column names and units."""

import re
from collections import Counter
from typing import Any

from mathops._base.names import UNLABELLED_TYPES, Names, match_both_axes, match_names, names_of
from mathops._base.units import RADIANS, check_unit, common_unit, unit_of

from .metrics import Metric
from .parameters import CallableMetric

BY_COLUMN = "w", "V", "ranges", "boxsize", "categorical"
POWER_OF_UNIT = {"boxsize": 1, "ranges": 1, "V": 2, "VI": -2}
LATITUDE, LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # of snake_case or camelCase


def match_columns(
    inputs: dict[str, Any],
    params: dict[str, Any],
    is_search: bool = False,
    metric: Metric | CallableMetric | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Put all columns in the order of the first input's names or, in a search, the candidates'."""
    if _are_plain(inputs, params):
        return inputs, params
    first_to_last = dict(reversed(inputs.items())) if is_search else inputs
    vectors = {name: params[name] for name in BY_COLUMN if name in params}
    if getattr(getattr(vectors.get("categorical"), "dtype", None), "kind", "") != "b":
        vectors.pop("categorical", None)  # which lists names, and is no mask
    matched = match_names(first_to_last | vectors)
    for name in inputs:
        check_latitude_first(matched[name], metric)
    params = params | {name: matched[name] for name in vectors}
    if "VI" in params:
        known: dict[str, Names | None] = {name: names_of(matched[name]) for name in first_to_last}
        params["VI"] = match_both_axes(params["VI"], "VI", known)
    return {name: matched[name] for name in inputs}, params


def check_latitude_first(x: Any, metric: Metric | CallableMetric | None) -> None:
    """Refuse columns whose names put the longitude first. Their values often cannot show it."""
    if not (isinstance(metric, Metric) and metric.has_latitude):
        return
    if len(names := names_of(x) or []) != 2:
        return
    # Only the words in which they differ count, since a prefix such as "lat_lon" is in both.
    first, second = (Counter(map(str.lower, WORD.findall(name))) for name in names)
    if LONGITUDE.intersection(first - second) and LATITUDE.intersection(second - first):
        raise ValueError(
            f"{metric.name} takes the latitude first, but the columns are in the order {names}; "
            f"select them as {names[::-1]} in each data frame"
        )


def read_unit(
    inputs: dict[str, Any], metric: Metric | CallableMetric, params: dict[str, Any]
) -> str | None:
    """Check the parameters' units, and return the one that a radius or a bin edge must have."""
    if isinstance(metric, Metric) and metric.has_latitude:
        for name, x in inputs.items():
            check_unit(x, f"{name}, for haversine in radians,", RADIANS[0])
        return RADIANS[0]
    if _are_plain(inputs, params):
        return None
    unit = common_unit(inputs)
    for name in params.keys() & POWER_OF_UNIT if isinstance(metric, Metric) else ():
        if unit_of(params[name], name) is not None:
            check_unit(params[name], name, common_unit(inputs, POWER_OF_UNIT[name]))
    return unit


def _are_plain(inputs: dict[str, Any], params: dict[str, Any]) -> bool:
    return UNLABELLED_TYPES.issuperset(map(type, (*inputs.values(), *params.values())))
