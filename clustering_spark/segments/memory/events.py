"""Sort the events by user. The kernels see a user as a position among the distinct ones."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from clustering_spark.core.decode import LARGEST_WEIGHT
from clustering_spark.core.rows import Features, Ints, Mask, is_sparse
from clustering_spark.core.statistics import NamedSums, merge_all
from clustering_spark.core.threads import thread_map
from clustering_spark.engine.memory.table import MemoryTable
from clustering_spark.segments.events import (
    LARGEST_TIME,
    EventLog,
    EventScan,
    UserCounts,
    wrong_type,
)
from clustering_spark.segments.histories import NO_HISTORIES, Histories, condense
from clustering_spark.segments.ids import hash_text
from clustering_spark.segments.memory.columns import (
    SQL_TYPES,
    arrow_column,
    as_ids,
    as_keys,
    as_numbers,
    as_text,
)
from clustering_spark.segments.params import SegmentOptions
from clustering_spark.segments.ranking import Recommender
from clustering_spark.segments.vectors import Encoder

_EVENTS_A_BATCH = 1 << 16
_RANGES = {"weight": (0, LARGEST_WEIGHT), "time": (-LARGEST_TIME, LARGEST_TIME)}


class MemoryEventLog(EventLog):
    """Results have the users in the order of their first events."""

    def total(self, method: Callable[..., NamedSums], model: Any) -> NamedSums:
        return merge_all(self._each(partial(method, model)))

    def has_held_out(self) -> bool:
        return any(len(batch["held"].flatten()) for batch in self._batches)

    def features(self, encoder: Encoder) -> AbstractContextManager[MemoryTable]:
        return nullcontext(MemoryTable({"features": self._encoded(encoder)[0]}))

    def vectors(self, model: Recommender, names: list[str]) -> pd.DataFrame:
        x, has_vector = self._encoded(model.placer.encoder)
        return self._frame(np.flatnonzero(has_vector), [x], names)

    def assignments(self, model: Recommender, names: list[str]) -> pd.DataFrame:
        placed, k = self._each(model.placer), model.placer.k
        segments = np.concatenate([each.segments for each in placed]).astype(np.int32)
        columns: list[Any] = [np.ma.masked_equal(segments, k)]
        if len(names) > 2:
            shares = np.ma.MaskedArray(np.zeros((len(segments), k)), True)
            shares[segments < k] = np.concatenate([each.outputs["probability"] for each in placed])
            columns.append(shares)
        return self._frame(np.arange(len(segments)), columns, names)

    def recommendations(
        self, model: Recommender, n: int, item_type: str, names: list[str]
    ) -> pd.DataFrame:
        users, items, *others = pa.Table.from_batches(self._each(partial(model.top, n=n))).columns
        with suppress(KeyError, pa.ArrowInvalid):  # A type that only Spark has stays text.
            items = items.cast(SQL_TYPES[item_type][0])
        return self._frame(users.to_numpy(), [c.to_numpy() for c in (items, *others)], names)

    def segment_of_each_event(self, model: Recommender) -> Any:
        """Masked for an event that has no user, or whose user has no segment."""
        none = model.placer.k
        segments = [each.segments for each in self._each(model.placer)]
        return np.ma.masked_equal(np.concatenate([*segments, [none]])[self._user_of], none)

    def _each(self, function: Callable[[Histories], Any]) -> list[Any]:
        return thread_map(function, map(Histories, self._batches))

    def _encoded(self, encoder: Encoder) -> tuple[Features, Mask]:
        parts, masks = zip(*self._each(encoder), strict=True)
        x = sparse.csr_array(sparse.vstack(parts)) if is_sparse(parts[0]) else np.vstack(parts)
        return x, np.concatenate(masks)

    def _frame(self, users: Ints, columns: list[Any], names: list[str]) -> pd.DataFrame:
        first = MemoryTable(self._users.take(users).to_pandas().to_frame(names[0]))
        return first.with_columns(dict(zip(names[1:], columns, strict=True))).to_pandas()

    def _scan(self, options: SegmentOptions) -> EventScan:
        table = MemoryTable(self.events)
        users, items = (as_ids(arrow_column(table, n), n) for n in (options.user, options.item))
        if items.type.value_type == pa.binary():
            raise wrong_type(options.item, "binary", "ids")
        matching = (name for name, kinds in SQL_TYPES.items() if items.type.value_type in kinds)
        self.item_type = next(matching, "string")
        self._users, self._keys = users.dictionary, as_keys(items.dictionary)
        # -1 stands for none.
        self._user_of, self._key_of = (c.indices.fill_null(-1).to_numpy() for c in (users, items))
        self._is_usable = (self._user_of >= 0) & (self._key_of >= 0)
        self._numbers = {}
        found: dict[str, Any] = {}
        for role, name in (("weight", options.weightCol), ("time", options.time)):
            if name:
                values, stray, dates = as_numbers(arrow_column(table, name), name, role)
                self._numbers[role], known = values, values[~np.isnan(values)]
                outside = known[(known < _RANGES[role][0]) | (known > _RANGES[role][1])]
                found[f"wrong_{role}"] = stray or next(map(str, outside), None)
                found[f"events_without_{role}"] = int(np.isnan(values[self._is_usable]).sum())
                if role == "time" and len(known):
                    found |= {"dates": dates, "first_time": known.min(), "last_time": known.max()}
        without_item = len(users) - users.null_count - int(self._is_usable.sum())
        return EventScan(len(users), users.null_count, without_item, **found)

    def _gather(self, half_life: float | None, hold_out: bool) -> None:
        keys = pa.array(self._key_of, mask=self._key_of < 0)
        columns = {"user": self._user_of, "item": pa.array(hash_text(self._keys)).take(keys)}
        for role, values in self._numbers.items():
            columns[role] = np.where(np.isnan(values), 0 if role == "weight" else -np.inf, values)
        order = np.argsort(self._user_of, kind="stable")[self._found.events_without_user :]
        if hold_out:
            is_binary = self._users.type == pa.binary()
            seeds = np.append(hash_text(self._users if is_binary else as_text(self._users)), 0)[
                self._user_of
            ]
            columns["tie"] = hash_text(self._keys.take(keys), seeds)
        batches = pa.table(columns).take(order).to_batches(_EVENTS_A_BATCH)
        self._batches = list(condense(half_life, hold_out, batches)) or [NO_HISTORIES]

    def _kept(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _count_users(self) -> UserCounts:
        histories = pa.Table.from_batches(self._batches)
        events, items = histories["events"].to_numpy(), pc.list_value_length(histories["items"])
        counts = (len(events), (events - items.to_numpy()).sum(), (events == 1).sum(), events.max())
        return UserCounts(*map(int, counts))

    def _count_items(self) -> pa.Table:
        events = np.bincount(self._key_of[self._is_usable], minlength=len(self._keys))
        table = pa.table({"id": hash_text(self._keys), "key": self._keys, "events": events})
        return table.filter(events > 0)
