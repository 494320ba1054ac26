"""From events to histories: each user's distinct items, with a weight for each.

An item is the 64-bit hash of its id, so events need no join to be looked up in a sorted array.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from clustering_spark.core.rows import Features, Floats, Ints, Mask

HELD_OUT_PART = 5  # One in so many of a user's events, rounded down.
# Older events count as this old, which keeps their weight above zero in a double.
_OLDEST_HALF_LIVES = 900
_IDS, _WEIGHTS = pa.list_(pa.int64()), pa.list_(pa.float64())
NO_HISTORIES = pa.RecordBatch.from_pylist(
    [], pa.schema({"user": pa.int32(), "items": _IDS, "weights": _WEIGHTS, "held": _IDS})
)


class Histories:
    """A batch of what `condense` gives."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.users = batch["user"]
        self._batch = batch

    def __len__(self) -> int:
        return len(self.users)

    def weights(self, ids: Ints) -> Features:
        """Sparse (users, ids). An item that was seen with no weight is a stored zero."""
        return self._matrix("items", ids, self._batch["weights"].flatten().to_numpy())

    def held_out(self, ids: Ints) -> tuple[Features, Ints]:
        """The held-out items among `ids`, and how many each user has in all."""
        counts = self._batch["held"].value_lengths().to_numpy()
        return self._matrix("held", ids, np.ones(counts.sum())), counts

    def _matrix(self, name: str, ids: Ints, values: Floats) -> Features:
        lists = self._batch[name]
        at, found = find(ids, lists.flatten().to_numpy())
        offsets = lists.offsets.to_numpy()
        starts = np.append(0, np.cumsum(found))[offsets - offsets[0]]
        return sparse.csr_array((values[found], at[found], starts), shape=(len(self), len(ids)))


def on_histories(method: Callable[[Any, Histories], Any], model: Any, batch: pa.RecordBatch) -> Any:
    return method(model, Histories(batch))


def find(ascending: Ints, values: Ints) -> tuple[Ints, Mask]:
    """Where each value is, and whether it is there."""
    at = np.searchsorted(ascending, values)
    found = at < len(ascending)
    found[found] = ascending[at[found]] == values[found]
    return at, found


def places_in_runs(lengths: Ints) -> Ints:
    """0, 1, 2, … within each of the runs that have these lengths."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


class _Events(NamedTuple):
    owner: Ints  # The user's position in the batch.
    item: Ints
    weight: Floats
    time: Floats  # Minus infinity if unknown.
    tie: Ints

    def take(self, index: Ints | Mask) -> "_Events":
        return _Events._make(values[index] for values in self)


def condense(
    half_life: float | None, hold_out: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Events that are sorted by user, as one row a user. `half_life` is in their unit of time."""
    for table in _whole_users(batches):
        users, events = _decode(table)
        is_held = _latest_part(events) if hold_out else np.zeros(len(events.owner), np.bool_)
        kept = events.take(~is_held)
        if half_life:
            kept = kept._replace(weight=kept.weight * _decay(kept, len(users), half_life))
        seen = _merge_repeats(kept)
        held = _unseen(events.take(is_held), seen) if hold_out else seen.take(np.arange(0))
        columns = {
            "user": users,
            "items": lists_of(seen.owner, seen.item, len(users)),
            "weights": lists_of(seen.owner, seen.weight, len(users)),
            "held": lists_of(held.owner, held.item, len(users)),
            "events": pa.array(np.bincount(kept.owner, minlength=len(users))),
        }
        yield pa.RecordBatch.from_pydict(columns)


def _whole_users(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Cut the batches anew, so that no user's events are in two."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        if last_starts := pc.index(batch["user"], batch["user"][-1]).as_py():
            yield pa.Table.from_batches([*waiting, batch[:last_starts]])
            waiting = []
        waiting.append(batch[last_starts:])
    if waiting:
        yield pa.Table.from_batches(waiting)


def _decode(table: pa.Table) -> tuple[pa.Array, _Events]:
    """Every user, and those events that have an item."""
    encoded = table["user"].combine_chunks().dictionary_encode()

    def values(name: str, default: Any) -> Any:
        if name not in table.column_names:
            return np.full(len(table), default)
        return table[name].fill_null(default).to_numpy()

    events = _Events(
        encoded.indices.to_numpy().astype(np.int64),
        values("item", 0),
        values("weight", 1.0),
        values("time", -np.inf),
        values("tie", 0),
    )
    return encoded.dictionary, events.take(table["item"].is_valid().to_numpy())


def _latest_part(events: _Events) -> Mask:
    order = np.lexsort((events.weight, events.tie, -events.time, events.owner))
    counts = np.bincount(events.owner)
    is_held = np.empty(len(order), np.bool_)
    is_held[order] = places_in_runs(counts) < np.repeat(counts // HELD_OUT_PART, counts)
    return is_held


def _decay(events: _Events, users: int, half_life: float) -> Floats:
    """An event with no time is as old as its user's oldest."""
    known = np.isfinite(events.time)
    owner, time = events.owner[known], events.time[known]
    latest, oldest = np.full(users, -np.inf), np.zeros(users)
    np.maximum.at(latest, owner, time)
    known_ages = np.minimum((latest[owner] - time) / half_life, _OLDEST_HALF_LIVES)
    np.maximum.at(oldest, owner, known_ages)
    ages = oldest[events.owner]
    ages[known] = known_ages
    return np.exp2(-ages)


def _merge_repeats(events: _Events) -> _Events:
    # Adding in order of size makes the last bits of a sum independent of the events' order.
    events = events.take(np.lexsort((events.weight, events.item, events.owner)))
    is_first = np.ones(len(events.owner), np.bool_)
    is_first[1:] = (events.owner[1:] != events.owner[:-1]) | (events.item[1:] != events.item[:-1])
    totals = np.bincount(np.cumsum(is_first) - 1, events.weight).astype(np.float64)
    return events.take(is_first)._replace(weight=totals)


def _unseen(held: _Events, seen: _Events) -> _Events:
    """What a user has seen is never recommended, so it cannot count as missed."""
    held = _merge_repeats(held.take(held.weight > 0))
    ids = np.union1d(held.item, seen.item)
    held_pairs, seen_pairs = (
        part.owner * len(ids) + np.searchsorted(ids, part.item) for part in (held, seen)
    )
    return held.take(~find(seen_pairs, held_pairs)[1])


def lists_of(owner: Ints, values: Any, owners: int) -> pa.Array:
    """A list for each owner, from values that are sorted by theirs."""
    offsets = np.searchsorted(owner, np.arange(owners + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values)
