"""Rows that an algorithm can make passes over, wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from clustering_spark.core.rows import Block, dense, is_sparse
from clustering_spark.core.statistics import M, Model, map_in_threads
from clustering_spark.core.survey import Survey, SurveyPlan, survey_blocks


class Rows(ABC):
    """Valid feature rows with a weight above zero, embedded for the metric."""

    survey: Survey
    metadata: Mapping[str, Any]  # That of the column of features.
    held: Block | None = None  # The rows, if this process has them all.

    @abstractmethod
    def map_reduce(
        self, function: Callable[[Iterable[Block], Model], M], model: Model, result_bytes: int = 0
    ) -> M:
        """Share `model`, map each partition's blocks to statistics, and merge them.

        A partition may have no block. Give `result_bytes` for statistics that can be large: those
        that have `split` and `join` are then reduced a slice at a time.
        """

    def cheapest(self) -> "Rows":
        """The distinct rows alone if the survey brought them all, where a pass costs less."""
        sample = self.survey.sample
        return MemoryRows(sample.block, self.survey, self.metadata) if sample.is_complete else self


class MemoryRows(Rows):
    """Rows in this process. Each thread stands in for a partition."""

    held: Block

    def __init__(self, rows: Block, survey: Survey, metadata: Mapping[str, Any]) -> None:
        self.held, self.survey, self.metadata = rows, survey, metadata

    @classmethod
    def of(
        cls,
        rows: Block,
        plan: SurveyPlan | None = None,
        skipped: int = 0,
        metadata: Mapping[str, Any] | None = None,
    ) -> "MemoryRows":
        found = map_in_threads(survey_blocks, rows, plan or SurveyPlan())
        survey = found.finish(len(rows.w) + skipped)
        if not is_sparse(survey.sample.x):
            rows = Block(dense(rows.x), rows.w)
        return cls(rows, survey, metadata or {})

    def map_reduce(
        self, function: Callable[[Iterable[Block], Model], M], model: Model, result_bytes: int = 0
    ) -> M:
        return map_in_threads(function, self.held, model)
