"""What a fit and an evaluation find, under the names that summary.json uses."""

from typing import TypedDict


class EventCounts(TypedDict, total=False):
    """Those of weights and times are there only if such a column is named."""

    events: int
    events_without_user: int
    events_without_item: int
    events_without_weight: int
    events_without_time: int
    users: int
    repeated_events: int
    users_with_one_event: int
    most_events_of_a_user: int
    items: int
    unknown_items: int
    events_of_unknown_items: int
    users_without_segment: int


class Closeness(TypedDict, total=False):
    """The first for k-means, the second for a mixture. None if no user has a segment."""

    mean_distance: float | None
    mean_log_density: float | None


class Audience(Closeness):
    """How the users of some events fall into the segments, and what was odd about them."""

    k: int
    sizes: list[int]
    counts: EventCounts
    warnings: list[str]


class Lift(TypedDict):
    support: int
    share: float
    lift: float


class TopicLift(Lift):
    topic: str


class ItemLift(Lift):
    item: str
    title: str | None


class Segment(TypedDict):
    id: int
    name: str
    size: int
    topics: list[TopicLift]
    items: list[ItemLift]


class Moves(TypedDict, total=False):
    moves: list[list[int]]  # After an earlier model: from, to and users.


class SegmentFacts(Audience, Moves):
    """Beside these it holds the keys of the clustering's own summary, such as "iterations"."""

    vectors: str
    columns: list[str]
    features: int
    segments: list[Segment]


class RankingScores(TypedDict):
    recall: float
    ndcg: float


class Evaluation(RankingScores):
    n: int
    users: int
    popular: RankingScores  # Of recommending the unseen items that have the most users.
