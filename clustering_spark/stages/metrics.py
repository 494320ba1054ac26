"""The metrics, and what they ask of the features."""

import re
from collections.abc import Sequence
from typing import Literal

from clustering_spark.errors import InputError

Metric = Literal["euclidean", "cosine", "haversine"]

_AXIS_OF_WORD = {
    **dict.fromkeys(("lat", "latitude"), "latitude"),
    **dict.fromkeys(("lon", "lng", "long", "longitude"), "longitude"),
}


def check_width(metric: str, dim: int) -> None:
    if metric == "haversine" and dim != 2:
        raise InputError(
            f"haversine takes two features, latitude then longitude, but the rows have {dim}. "
            "Give just those two, or another metric."
        )


def check_names(metric: str | None, names: Sequence[str]) -> None:
    """Refuse feature columns whose names show that the metric would misread them."""
    axes = [axis_of(name) for name in names]
    if metric == "haversine" and len(names) != 2:
        raise InputError(
            f"haversine takes two columns, latitude then longitude, not {len(names)}: "
            f"{', '.join(names):.200}. Name the two as the features."
        )
    if metric == "haversine" and (axes[0] == "longitude" or axes[1] == "latitude"):
        raise InputError(
            f'haversine takes latitude, then longitude, but the column order is "{names[0]}", '
            f'"{names[1]}". Give the latitude column first.'
        )
    if metric is None and "latitude" in axes and "longitude" in axes:
        lat, lon = (names[axes.index(axis)] for axis in ("latitude", "longitude"))
        raise InputError(
            f'columns "{lat}" and "{lon}" look like positions on Earth, so a metric is needed. '
            f"Set the metric to haversine, with columns {lat},{lon} and eps in kilometres, "
            "or to euclidean to take them as plain numbers."
        )


def axis_of(name: str) -> str | None:
    """Whether a name such as pickupLat or LONGITUDE_DEG is a latitude, a longitude or neither."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    axes = {_AXIS_OF_WORD[word] for word in words if word in _AXIS_OF_WORD}
    return axes.pop() if len(axes) == 1 else None
