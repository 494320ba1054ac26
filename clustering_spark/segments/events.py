"""An event log: checked, counted, and shuffled once into a history for each user."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from clustering_spark.core.decode import LARGEST_WEIGHT
from clustering_spark.core.statistics import NamedSums
from clustering_spark.engine.progress import report
from clustering_spark.engine.spark.batches import collect_table, reduce_batches
from clustering_spark.engine.spark.columns import find_column, require_classic
from clustering_spark.errors import InputError
from clustering_spark.segments.histories import condense, on_histories
from clustering_spark.segments.params import SegmentOptions

# The driver and every worker hold a few numbers for each item.
MAX_ITEMS = 5_000_000
_EVENTS_A_PARTITION = (50_000, 2_500_000)  # At least, and at most.
_UNITS_IN_A_DAY = {"days": 1, "s": 86_400, "ms": 864e5, "us": 864e8, "ns": 864e11}
# Where the latest of some times lies, for each unit. The gaps are dates written as digits.
_UNIT_RANGES = {
    "days": (-math.inf, 1e6),
    "s": (1e6, 1e10),
    "ms": (5e11, 1e13),
    "us": (5e14, 1e16),
    "ns": (5e17, 1e19),
}
_DIGIT_DATES = (19000101, 21001231)


class EventLog:
    """Making one scans the events, to refuse what is wrong before anything is shuffled."""

    def __init__(
        self,
        events: DataFrame,
        options: SegmentOptions,
        *,
        hold_out: bool = False,
        usual_unit: str | None = None,
    ) -> None:
        """`usual_unit` is that of an earlier log's times, for numbers too small to show theirs."""
        require_classic(events)
        report("Checking the events")
        self.events = events
        self.item_type = find_column(events, options.item)[1].simpleString()
        self._rows = _typed(events, options)
        self._found = _survey(self._rows, options)
        # Dates and timestamps became seconds, whatever the unit of numbers would be.
        self._given_unit = "s" if self._found.get("dates") else options.timeUnit
        days = options.half_life_days
        self.time_unit = self._find_unit(options, usual_unit) if days else None
        self.guessed_unit = None if self._given_unit else self.time_unit
        half_life = days and days * _UNITS_IN_A_DAY[str(self.time_unit)]
        self.histories = self._condense(half_life, hold_out)

    @property
    def user_field(self) -> T.StructField:
        return T.StructField("user", self._rows.schema["user"].dataType)

    @contextmanager
    def cached(self) -> Iterator["EventLog"]:
        """Keep the histories for the length of a `with` block. There must be some."""
        if not self._found["usable"]:
            raise InputError("No event has both a user and an item. Check those two columns.")
        if self.histories.is_cached:
            yield self
            return
        self.histories.persist()
        try:
            yield self
        finally:
            self.histories.unpersist()

    @cached_property
    def counts(self) -> dict[str, int]:
        """Of events, of users, and of what is odd among them."""
        report("Gathering each user's events")
        users = self.histories.agg(*_named(_USER_COUNTS)).collect()[0].asDict()
        return {name: n for name, n in self._found.items() if name.startswith("events")} | users

    @cached_property
    def items(self) -> pa.Table:
        """The distinct items: id (hashed, ascending), key (the id as text) and events."""
        rows = self._rows.dropna(subset=["user", "key"]).groupBy("key").count()
        rows = rows.select(F.xxhash64("key").alias("id"), "key", F.col("count").alias("events"))
        table = collect_table(rows.limit(MAX_ITEMS + 1))
        if len(table) > MAX_ITEMS:
            raise InputError(
                f"The events have over {MAX_ITEMS:,} distinct items, which is the limit. Check "
                "that the item column is not an event's own id, or filter out the rarest items."
            )
        return table.sort_by("id")

    def total(self, method: Callable[..., NamedSums], model: Any) -> NamedSums:
        """The sum of `method(model, histories)` over all batches of users."""
        sums = reduce_batches(self.histories, partial(on_histories, method), model)
        assert sums is not None
        return sums

    def _condense(self, half_life: float | None, hold_out: bool) -> DataFrame:
        rows = self._rows.where("user is not null")
        columns = [F.col("user"), F.expr("if(key is null, null, xxhash64(key)) item")]
        if "weight" in rows.columns:
            columns.append(F.expr("coalesce(weight, 0d) weight"))
        if "time" in rows.columns and (half_life or hold_out):
            columns.append(F.col("time"))
        if hold_out:
            columns.append(F.expr("xxhash64(string(user), key) tie"))
        cores, events = rows.sparkSession.sparkContext.defaultParallelism, self._found["events"]
        most, fewest = (math.ceil(events / size) for size in _EVENTS_A_PARTITION)
        partitions = max(1, min(most, cores * math.ceil(fewest / cores)))
        ids, weights = T.ArrayType(T.LongType()), T.ArrayType(T.DoubleType())
        schema = T.StructType([self.user_field]).add("items", ids).add("weights", weights)
        return (
            rows.select(*columns)
            .repartition(partitions, "user")
            .sortWithinPartitions("user")
            .mapInArrow(
                partial(condense, half_life, hold_out),
                schema.add("held", ids).add("events", "long"),
            )
        )

    def _find_unit(self, options: SegmentOptions, usual: str | None) -> str:
        first, last = self._found["first"] or 0, self._found["last"] or 0
        if self._given_unit:
            return self._given_unit
        if not _DIGIT_DATES[0] <= first <= last <= _DIGIT_DATES[1]:
            for unit, (low, high) in _UNIT_RANGES.items():
                if low <= last < high:
                    return (usual or unit) if unit == "days" else unit
        raise InputError(
            f'Column "{options.time}" has times such as {last:.0f}, whose unit is not clear. Give '
            "it as timeUnit, or, if they are dates written as digits, convert them to dates."
        )


def id_column(frame: DataFrame, name: str, *, as_text: bool) -> Column:
    """Ids, with null for blank text and NaN. As text, 7 and 7.0 are both "7"."""
    found, kind = find_column(frame, name)
    if not isinstance(kind, T.AtomicType) or (as_text and isinstance(kind, T.BinaryType)):
        raise InputError(
            f'Column "{name}" holds {kind.simpleString()}, not ids. Give text or numbers.'
        )
    if isinstance(kind, T.StringType):
        return F.when(F.trim(found) != "", found)
    if isinstance(kind, T.FractionalType):
        found = F.when(~F.isnan(found), found)
        if as_text:
            is_whole = (F.abs(found) < 1e37) & (found % 1 == 0)
            whole = F.when(is_whole, found.cast("decimal(38,0)").cast("string"))
            return whole.otherwise(found.cast("string"))
    return found.cast("string") if as_text else found


def _typed(events: DataFrame, options: SegmentOptions) -> DataFrame:
    """Columns user and key; weight and time as doubles, beside their raw_ forms."""
    raw = {
        "user": id_column(events, options.user, as_text=False),
        "key": id_column(events, options.item, as_text=True),
    }
    numbers = {}
    for role, name in (("weight", options.weightCol), ("time", options.time)):
        if not name:
            continue
        found, kind = find_column(events, name)
        raw[f"raw_{role}"] = found
        number = plain = f"try_cast(raw_{role} as double)"
        seconds = "double(try_cast(raw_time as timestamp))"
        if isinstance(kind, T.StringType):
            raw[f"raw_{role}"] = F.when(F.trim(found) != "", found)
            number = f"coalesce({number}, {seconds})" if role == "time" else number
        elif role == "time" and isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
            number, plain = seconds, "null"
        elif not isinstance(kind, T.NumericType | T.BooleanType):
            raise InputError(f'Column "{name}" holds {kind.simpleString()}, not {role}s. Cast it.')
        numbers[role] = F.expr(f"nanvl({number}, null)")
        numbers[f"stray_{role}"] = F.expr(f"if({number} is null, string(raw_{role}), null)")
        if role == "time":
            numbers["is_plain_time"] = F.expr(f"{plain} is not null")
    rows = events.select([value.alias(name) for name, value in raw.items()])
    return rows.withColumns(numbers) if numbers else rows


_USABLE = "user is not null and key is not null"
# What to find out, by the column that it takes.
_SURVEY = {
    "user": {
        "events": "count(*)",
        "events_without_user": "count_if(user is null)",
        "events_without_item": "count_if(user is not null and key is null)",
        "usable": f"count_if({_USABLE})",
    },
    "weight": {
        "events_without_weight": f"count_if({_USABLE} and weight is null)",
        "wrong_weight": f"max(if(weight < 0 or weight > {LARGEST_WEIGHT}, string(weight), "
        "stray_weight))",
    },
    "time": {
        "events_without_time": f"count_if({_USABLE} and time is null)",
        "wrong_time": "max(if(abs(time) > 1e30, string(time), stray_time))",
        "dates": "count_if(time is not null and not is_plain_time)",
        "first": "min(time)",
        "last": "max(time)",
    },
}
_USER_COUNTS = {
    "users": "count(*)",
    "repeated_events": "sum(events - size(items))",
    "users_with_one_event": "count_if(events = 1)",
    "most_events_of_a_user": "max(events)",
}


def _survey(rows: DataFrame, options: SegmentOptions) -> dict[str, Any]:
    wanted = {n: sql for column in rows.columns for n, sql in _SURVEY.get(column, {}).items()}
    found = rows.agg(*_named(wanted)).collect()[0].asDict()
    if value := found.get("wrong_weight"):
        raise InputError(
            f'Column "{options.weightCol}" has the weight "{value:.80}". A weight must be a number '
            f"from 0 to {LARGEST_WEIGHT:g}: correct such events, or filter them out."
        )
    if value := found.get("wrong_time"):
        raise InputError(
            f'Column "{options.time}" has "{value:.80}", which is not a time. Write times as '
            "2024-05-31 18:30:00, or as numbers."
        )
    return found


def _named(expressions: dict[str, str]) -> list[Column]:
    return [F.expr(sql).alias(name) for name, sql in expressions.items()]
