"""The parameters of audience segments."""

import re
from dataclasses import dataclass
from typing import Literal

from clustering_spark.algorithms.mixture.params import CovarianceType
from clustering_spark.errors import InputError
from clustering_spark.stages.declare import Auto, option
from clustering_spark.stages.params import AutoKOptions

Vectors = Literal["items", "topics", "embeddings"]
TimeUnit = Literal["days", "s", "ms", "us", "ns"]

USUAL_TITLES = ("title", "name")
_DAYS_IN = {"h": 1 / 24, "d": 1.0, "w": 7.0, "y": 365.25}


@dataclass(frozen=True, kw_only=True)
class SegmentOptions(AutoKOptions):
    user: str = option("user", "The events' column that says who.")
    item: str = option("item", "The events' column that says what was read, watched or bought.")
    weightCol: str | None = option(None, "The events' column of weights, such as seconds read.")
    time: str | None = option(
        None, "The events' column of times: timestamps, dates, ISO 8601 text or numbers."
    )
    halfLife: float | str | None = option(
        None,
        "An event's weight halves with each such span before its user's latest event: days, or a "
        "span such as 12h, 30d or 2w. By default nothing decays.",
        above=0,
    )
    timeUnit: TimeUnit | None = option(
        None, "The unit of times that are numbers. By default it follows their size."
    )
    itemKey: str | None = option(
        None, "The item table's column of item ids. By default it has the events' name for them."
    )
    title: str | None = option(
        None, 'The item table\'s column to call items by. By default "title" or "name", if any.'
    )
    topics: str | None = option(
        None, "The column of an item's topics: a list, or delimited text such as sport|tennis."
    )
    topicSeparator: str | None = option(
        None, "What lies between topics in text. By default the first of | ; , that occurs."
    )
    embedding: str | None = option(None, "The column of an item's embedding vector.")
    vectors: Vectors | None = option(
        None,
        "What a user's vector is made of. By default embeddings if there are any, else topics if "
        "there are any, else items.",
    )
    maxFeatures: int = option(
        200_000, "The most items or topics in a vector: those with the most users.", at_least=1
    )
    algorithm: Literal["kmeans", "gmm"] = option(
        "kmeans", "Cosine k-means, or a Gaussian mixture for soft membership."
    )
    k: int | Auto = option("auto", 'The number of segments, or "auto" to choose it.', at_least=1)
    maxIter: int = option(100, "The most iterations over all users.", at_least=0)
    tol: float = option(1e-4, "Stop when an iteration gains less than this.", at_least=0)
    covarianceType: CovarianceType = option(
        "tied", "The mixture's covariances. Unless tied, they also tell light users from heavy."
    )
    seed: int = option(0, "The seed of every random choice.")
    topN: int = option(10, "How many items to recommend to each user.", at_least=1, at_most=1000)
    minSupport: int | None = option(
        None,
        "The fewest users of a segment that a topic or item needs to describe it. By default 5, "
        "and fewer in a segment of under 10 users.",
        at_least=1,
    )
    predictionCol: str = option("prediction", "The column of segment ids.")
    probabilityCol: str = option("probability", "For a mixture: the column of memberships.")

    @property
    def vector_kind(self) -> Vectors:
        richest: Vectors = "embeddings" if self.embedding else "topics" if self.topics else "items"
        return self.vectors or richest

    @property
    def event_columns(self) -> dict[str, str]:
        """The columns that are named in the events, by parameter."""
        return self._columns("user", "item", "weightCol", "time")

    @property
    def item_columns(self) -> dict[str, str]:
        """Likewise for what is said of items, in the item table or else in the events."""
        return self._columns("title", "topics", "embedding")

    def _columns(self, *names: str) -> dict[str, str]:
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    @property
    def half_life_days(self) -> float | None:
        if not isinstance(self.halfLife, str):
            return self.halfLife
        span = re.fullmatch(
            r"(\d*\.?\d+) ?(h|hours?|d|days?|w|weeks?|y|years?)", self.halfLife.strip().lower()
        )
        if not span or not float(span[1]):
            raise InputError(
                f"halfLife must be a number of days or a span such as 12h, 30d or 2w, above 0, not "
                f'"{self.halfLife:.80}".'
            )
        return float(span[1]) * _DAYS_IN[span[2][0]]

    def validate(self) -> None:
        super().validate()
        if self.half_life_days and not self.time:
            raise InputError("halfLife needs each event's time. Name that column as the time.")
        if self.user == self.item:
            raise InputError(f'The user and the item are both "{self.user}". Name two columns.')
        source = {"items": self.item, "topics": self.topics, "embeddings": self.embedding}
        if not source[self.vector_kind]:
            raise InputError(
                f"Vectors of {self.vector_kind} need the column that holds them. Name it, or use "
                "vectors of items."
            )
        if self.algorithm == "gmm" and self.vector_kind == "items":
            raise InputError(
                "A mixture needs dense vectors, and those of items are sparse. Give topics or an "
                "embedding, or use k-means."
            )
