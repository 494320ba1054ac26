"""Saved segments for `clustering_spark.load`, which needs neither Java nor PySpark."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from clustering_spark.algorithms import saved_as
from clustering_spark.core.names import find_name
from clustering_spark.engine.files import Location
from clustering_spark.engine.memory.table import MemoryTable
from clustering_spark.segments.fitted import CLUSTERS, FittedSegments
from clustering_spark.segments.memory.events import MemoryEventLog
from clustering_spark.segments.params import SegmentOptions
from clustering_spark.stages.storage import SavedStage, read_stage


@dataclass(frozen=True)
class LoadedSegments:
    """Each method takes all of some users' events, as a pandas DataFrame or a dict of columns."""

    fitted: FittedSegments
    options: SegmentOptions
    na: Sequence[str] = ()  # The run's --na.

    def predict(self, rows: Any) -> Any:
        """For each event, the segment of its user. It is masked if there is none."""
        model, log = self.fitted.prepared(self._masked(rows), self.options)
        assert isinstance(log, MemoryEventLog)
        return log.segment_of_each_event(model)

    def assign(self, events: Any) -> pd.DataFrame:
        """One row a user, with their segment."""
        return self.fitted.assign(self._masked(events), self.options)

    def recommend(self, events: Any) -> pd.DataFrame:
        """Each user's best items that are not among their events: user, item, rank and score."""
        return self.fitted.recommend(self._masked(events), self.options)

    def withItems(self, items: Any) -> "LoadedSegments":
        """A copy that also knows these items."""
        return replace(self, fitted=self.fitted.with_items(items, self.options, is_log=False))

    def _masked(self, events: Any) -> pd.DataFrame:
        """With gaps for the values of --na, such as a user "guest" or an item -1."""
        frame = MemoryTable(events).to_pandas().rename(columns=str)
        texts, numbers = [marker.strip().lower() for marker in self.na], []
        for text in texts:
            with suppress(ValueError):
                numbers.append(float(text.replace(",", ".")))
        for wanted in self.options.event_columns.values() if texts else ():
            if name := find_name(wanted, list(frame)):
                column = frame[name]
                if pd.api.types.is_numeric_dtype(column):
                    is_marked = column.isin(numbers)
                else:
                    is_marked = column.astype(str).str.strip().str.lower().isin(texts)
                # As objects, or whole ids would be rounded to doubles to make room for NaN.
                frame[name] = (
                    column.astype(object).mask(is_marked, None) if is_marked.any() else column
                )
        return frame


def restore(saved: SavedStage, folder: Location, facts: Mapping[str, Any]) -> LoadedSegments:
    """`facts` are those of the run that saved the model, if one did."""
    inner = read_stage(folder / CLUSTERS)
    algorithm = saved_as(inner.class_name)
    if algorithm is None:
        raise ValueError(inner.class_name)
    clusters = algorithm.restore(inner.state, algorithm.params(**inner.params), folder / CLUSTERS)
    fitted = FittedSegments.restore(clusters, saved.state, folder)
    return LoadedSegments(fitted, SegmentOptions(**saved.params), facts.get("na", ()))
