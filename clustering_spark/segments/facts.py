"""From the counts of a census to what a summary says, in figures and in words."""

import numpy as np

from clustering_spark.core.statistics import NamedSums
from clustering_spark.segments.census import ONE, distinctive
from clustering_spark.segments.events import EventLog
from clustering_spark.segments.items import ItemTable
from clustering_spark.segments.results import (
    Audience,
    EventCounts,
    ItemLift,
    Lift,
    Segment,
    TopicLift,
)
from clustering_spark.segments.vectors import Placer

_WORDS_IN_A_NAME = 3
# So many events, and so many times the other users' mean, are unlikely to be a person's.
_BOT_EVENTS, _BOT_RATIO = 10_000, 100
_UNKNOWN = {
    "items": "are not among the model's features",
    "topics": "are missing from the item table or have no known topic",
    "embeddings": "are missing from the item table or have no embedding",
}


def audience(log: EventLog, placer: Placer, sums: NamedSums) -> Audience:
    """The segments' sizes, and counts of everything that needed handling."""
    *sizes, unplaced = sums["sizes"].tolist()
    is_unknown = ~np.isin(log.items["id"].to_numpy(), placer.encoder.ids)
    counts: EventCounts = {
        **log.counts,
        "items": len(log.items),
        "unknown_items": int(is_unknown.sum()),
        "events_of_unknown_items": int(log.items["events"].to_numpy()[is_unknown].sum()),
        "users_without_segment": unplaced,
    }
    warnings = _warnings(counts, placer.encoder.kind)
    found = Audience(k=placer.k, sizes=sizes, counts=counts, warnings=warnings)
    closeness = int(sums["closeness"]) / ONE / sum(sizes) if any(sizes) else None
    if placer.metric == "cosine":
        found["mean_distance"] = closeness
    else:
        found["mean_log_density"] = closeness
    return found


def _warnings(counts: EventCounts, kind: str) -> list[str]:
    sentences = {
        "events_without_user": "Events with no user, which are left out: {:,}.",
        "events_without_item": "Events with no item, which are left out: {:,}.",
        "events_without_weight": "Events with no weight, which only mark an item as seen: {:,}.",
        "events_without_time": "Events with no time, which count as their user's oldest: {:,}.",
        "unknown_items": f"Items that {_UNKNOWN[kind]}, and so add nothing to a vector: {{:,}}, "
        f"with {counts['events_of_unknown_items']:,} of the events.",
        "users_without_segment": "Users with no vector, who get a null segment and the most "
        "popular items: {:,}.",
    }
    said = [text.format(count) for name, text in sentences.items() if (count := counts.get(name))]
    most = counts["most_events_of_a_user"]
    if most >= max(_BOT_EVENTS, _BOT_RATIO * (counts["events"] - most) / counts["users"]):
        said.append(f"One user has {most:,} events and may be a bot. It counts as one user.")
    return said


def profiles(
    log: EventLog, table: ItemTable, sums: NamedSums, min_support: int | None
) -> list[Segment]:
    """Each segment's name, and its most distinctive topics and items."""
    sizes, users = sums["sizes"][:-1], sums["items"][:-1]
    ids, keys, names = log.items["id"].to_numpy(), log.items["key"], table.topic_names()
    items, titles = distinctive(users, users, sizes, min_support), table.titles(ids)
    topics: list[list[tuple[int, Lift]]] = [[] for _ in sizes]
    if "topics" in sums:
        amounts = sums["topic_shares"][:-1] / ONE
        topics = distinctive(sums["topics"][:-1], amounts, sizes, min_support)
    segments = []
    for segment, size in enumerate(sizes.tolist()):
        its_topics = [TopicLift(topic=names[j], **figures) for j, figures in topics[segment]]
        its_items = [
            ItemLift(item=keys[j].as_py(), title=titles[j].as_py(), **figures)
            for j, figures in items[segment]
        ]
        words = [each["topic"] for each in its_topics]
        words = words or [each["title"] or each["item"] for each in its_items]
        name = " · ".join(words[:_WORDS_IN_A_NAME]) or "Nothing distinctive"
        segments.append(
            Segment(id=segment, name=name, size=size, topics=its_topics, items=its_items)
        )
    return segments


def moves(sums: NamedSums) -> list[list[int]]:
    """From, to and users, wherever the earlier model puts users in another segment."""
    flows = sums["flows"].toarray()[:-1, :-1]
    np.fill_diagonal(flows, 0)
    return np.column_stack([*flows.nonzero(), flows[flows > 0]]).tolist()
