"""Read events and items on the back end that holds them. Spark's is imported only for its own."""

from typing import Any

from clustering_spark.engine.backends import is_spark_frame
from clustering_spark.engine.progress import report
from clustering_spark.segments.events import EventLog
from clustering_spark.segments.item_table import ItemColumns, make_item_table
from clustering_spark.segments.items import ItemTable
from clustering_spark.segments.memory.events import MemoryEventLog
from clustering_spark.segments.memory.items import group_items_in_memory
from clustering_spark.segments.params import SegmentOptions


def read_events(
    events: Any, options: SegmentOptions, *, hold_out: bool = False, usual_unit: str | None = None
) -> EventLog:
    if not is_spark_frame(events):
        return MemoryEventLog(events, options, hold_out, usual_unit)
    from clustering_spark.segments.spark.events import SparkEventLog

    return SparkEventLog(events, options, hold_out, usual_unit)


def read_item_table(
    items: Any, options: SegmentOptions, *, separator: str | None, is_log: bool
) -> ItemTable:
    """An item may have many rows: it gets all their topics. `is_log` says that they are events.

    `separator` is an earlier table's, which holds for this one too.
    """
    report("Reading the item table")
    columns = ItemColumns.of(items, options, is_log)
    if is_spark_frame(items):
        from clustering_spark.segments.spark.items import group_items_on_spark

        grouped = group_items_on_spark(items, columns)
    else:
        grouped = group_items_in_memory(items, columns)
    return make_item_table(grouped, columns, options.topicSeparator or separator)
