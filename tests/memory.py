"""Rows in memory that an algorithm can make passes over, as it would over Spark's."""

import numpy as np

from clustering_spark.core.rows import Block
from clustering_spark.core.statistics import merge_all
from clustering_spark.core.survey import Survey, survey_blocks


class MemoryRows:
    def __init__(self, x, weights, partitions, collect_rows):
        rows = Block(x, np.ones(x.shape[0]) if weights is None else weights)
        parts = np.array_split(np.arange(x.shape[0]), partitions)
        self._partitions = [[], *([rows.take(part)] for part in parts if len(part))]
        found = self.map_reduce(survey_blocks, (collect_rows, 0))
        self.survey = Survey(
            x.shape[0], 0, found.moments, found.reservoir.sample(), found.sketch, ""
        )

    def map_reduce(self, function, model, result_bytes=0):
        return merge_all(function(blocks, model) for blocks in self._partitions)
