import operator
import os
from types import SimpleNamespace

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from clustering_spark.algorithms.kmeans.lloyd import Assigner, assign_and_sum
from clustering_spark.core.nearest import Centers
from clustering_spark.core.rows import dense, is_sparse
from clustering_spark.core.statistics import NamedSums
from clustering_spark.engine.quantile import upper_quantile
from clustering_spark.engine.spark import arrow_cache, passes
from clustering_spark.engine.spark import blocks as engine
from clustering_spark.engine.spark.batches import reduce_batches
from clustering_spark.engine.spark.blocks import Blocks
from clustering_spark.engine.spark.columns import features_column
from clustering_spark.errors import InputError
from clustering_spark.stages.params import FeatureOptions
from tests.helpers import blobs, frame, in_memory

PLAIN, WEIGHTED = FeatureOptions(), FeatureOptions(weightCol="weight")


def survey(df, options=PLAIN, **settings):
    with Blocks.of(df, options, **settings) as blocks:
        return blocks.survey


def test_statistics_reduced_in_slices_and_in_a_tree_are_whole(spark, monkeypatch):
    monkeypatch.setattr(passes, "_FAN_IN", 2)
    monkeypatch.setattr(engine.ArrowCache, "balance", lambda *_: None)
    x = np.arange(50.0)[:, None]
    with Blocks.of(frame(spark, x, partitions=5), PLAIN) as blocks:
        centers = Assigner(Centers(np.array([[0.0], [21], [40]])))
        totals = blocks.map_reduce(assign_and_sum, centers, 2 * engine._SLICE_BYTES)
    assert totals.rows.tolist() == [11, 20, 19]
    assert totals.pull.ravel().tolist() == [55, -10, 0]


@pytest.mark.parametrize("partitions", [2, 8])
def test_rows_that_a_filter_left_in_one_half_are_spread(spark, monkeypatch, partitions):
    monkeypatch.setattr(arrow_cache, "_SMALLEST_USEFUL_PARTITION", 1)
    monkeypatch.setattr(arrow_cache, "_MAX_BATCH_ROWS", 10)
    rows = spark.range(0, 400, 1, partitions).where("id + 0 >= 200")
    with Blocks.of(rows.selectExpr("array(double(id)) features"), PLAIN) as blocks:
        totals = blocks.map_reduce(assign_and_sum, Assigner(Centers(np.zeros((1, 1)))))
        sizes = blocks.rdd.mapPartitions(lambda part: [sum(len(w) for _, w in part)]).collect()
    assert totals.pull.item() == sum(range(200, 400))
    assert sum(sizes) == 200 and max(sizes) <= 120
    assert not spark.sparkContext._jsc.getPersistentRDDs()


def test_batches_are_reduced_past_empty_partitions(spark):
    def total(factor, batch):
        return NamedSums(total=factor * sum(batch["id"].to_pylist()))

    rows = spark.range(0, 100, 1, 4)
    assert reduce_batches(rows.where("id >= 60"), total, 2, 1e6) == {"total": 2 * 3180}
    assert reduce_batches(rows.where("id % 2 = 3"), total, 2) is None


def test_passes_and_udfs_share_one_pool_of_workers(spark):
    rows, before = spark.range(0, 1, 1, 1), dict(spark.sparkContext.environment)
    in_pass = reduce_batches(rows, lambda *_: NamedSums(parent=os.getppid()), None)["parent"]
    in_udf = rows.select(F.udf(lambda: os.getppid(), "long")()).collect()[0][0]
    assert in_pass == in_udf
    assert spark.sparkContext.environment == before


def test_dense_vectors_reach_arrow_without_null_lists(spark):
    df = spark.createDataFrame([(Vectors.dense(1, 2),), (None,)], ["features"])
    vector, null = (row[0] for row in df.select(features_column(df, PLAIN)).collect())
    assert (vector.indices, vector.values, null) == ([], [1, 2], None)


def test_a_source_that_changes_under_a_lost_partition_is_an_error(spark):
    random = F.expr("reflect('java.lang.Math', 'random')").cast("double")
    with Blocks.of(spark.range(0, 50, 1, 1).select(F.array(random).alias("features")), PLAIN) as b:
        b._cache._persisted[0].unpersist(True)
        with pytest.raises(InputError, match="changed during the fit"):
            b.map_reduce(assign_and_sum, Assigner(Centers(np.zeros((1, 1)))))


@pytest.mark.parametrize(
    ("row", "weight", "message"),
    [
        ([1.0, float("nan")], 1.0, r'"features" has null, NaN or infinity, in the row \[1, nan\]'),
        ([float("inf"), 1.0], 1.0, r'"features".*\[inf, 1\]'),
        ([None, 1.0], 1.0, r'"features" has null'),
        (None, 1.0, '"features" has a row that is null'),
        ([7.0], 1.0, r'2 features in every row of "features", but the row \[7\] has 1'),
        ([1e308, 1.0], 1.0, r'"features".*too large.*\[1e\+308, 1\]'),
        ([3.0, 4.0], -2.0, r'"weight" has the weight -2 for the row \[3, 4\]'),
    ],
)
def test_a_bad_row_is_named(spark, row, weight, message):
    rows = [([0.0, 0.0], 1.0), (row, weight)]
    df = spark.createDataFrame(rows, "features array<double>, weight double").coalesce(1)
    with pytest.raises(InputError, match=message):
        survey(df, WEIGHTED)
    assert not spark.sparkContext._jsc.getPersistentRDDs()


def test_invalid_rows_can_be_left_out_even_when_they_come_first(spark):
    rows = [(None,)] * 40 + [([1.0, None],), ([1.0, 2.0],), ([1.0, 2.0],)]
    found = survey(spark.createDataFrame(rows, "features array<float>").coalesce(1), strict=False)
    assert (found.rows, found.skipped, found.sample.x.tolist()) == (2, 41, [[1, 2]])


def test_no_rows_is_an_error(spark):
    with pytest.raises(InputError, match="no row to cluster"):
        survey(frame(spark, np.ones((3, 2))).where("id < 0"))


def test_vectors_of_both_kinds_mix_and_wide_ones_stay_sparse(spark):
    x = np.eye(12, 500) * np.arange(1, 13)[:, None]
    rows = [(Vectors.sparse(500, {i: i + 1.0}),) for i in range(11)] + [(Vectors.dense(x[11]),)]
    sample = survey(spark.createDataFrame(rows, ["features"]).coalesce(1)).sample
    assert is_sparse(sample.x)
    np.testing.assert_array_equal(sorted(dense(sample.x), key=sum), x)


@pytest.mark.parametrize("fraction", [0.001, 0.1, 0.5])
def test_a_quantile_over_all_rows_is_exact(fraction):
    x = np.abs(blobs(100_000, 1, 3)[0])
    rows = in_memory(x, sample_rows=100)
    first_column = operator.methodcaller("ravel")
    expected = np.sort(x.ravel())[-round(fraction * len(x)) - 1]
    assert upper_quantile(rows, first_column, fraction) == expected


def test_spark_connect_is_refused_in_one_message():
    remote = type("DataFrame", (SimpleNamespace,), {"__module__": "pyspark.sql.connect.dataframe"})
    with pytest.raises(InputError, match="Spark Connect has no RDDs"):
        survey(remote())
