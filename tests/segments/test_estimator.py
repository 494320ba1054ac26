"""Segmenter and its model on Spark."""

import runpy
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from sklearn.metrics import adjusted_rand_score

from clustering_spark import InputError, Segmenter, SegmenterModel
from clustering_spark.segments import events as events_module
from clustering_spark.segments.item_table import read_item_table
from clustering_spark.segments.params import SegmentOptions

ROOT = Path(__file__).parents[2]
reading_log = runpy.run_path(str(ROOT / "examples/reading_log.py"))["reading_log"]


def by_user(rows):
    return {row[0]: row[1] for row in rows.collect()}


@pytest.fixture(scope="module")
def planted(spark, tmp_path_factory):
    log, groups = reading_log(users=1500, articles=1000, events=36_000, groups=5)
    log["seconds"] = np.random.default_rng(0).uniform(20, 60, len(log))
    path = tmp_path_factory.mktemp("planted") / "reads.parquet"
    log.to_parquet(path)
    events = spark.read.parquet(str(path))
    segmenter = Segmenter(
        user="user_id", item="article_id", weightCol="seconds", time="read_at", halfLife="26w"
    )
    return log, groups, events, segmenter, segmenter.fit(events)


def test_planted_groups_are_found_and_offered_their_own_unseen_items(planted):
    log, groups, events, _, model = planted
    users = model.transform(events).toPandas().set_index("user_id")["prediction"]
    assert len(model.segments) == 5
    assert adjusted_rand_score(groups[users.index], users) >= 0.95
    assert [segment["size"] for segment in model.segments] == np.bincount(users).tolist()

    read = pd.crosstab(log["user_id"], log["article_id"]) > 0
    shares = read.groupby(users).mean()
    offers = model.recommend(events).toPandas().sort_values(["user_id", "rank"])
    assert offers["rank"].tolist() == list(range(1, 11)) * len(users)
    assert offers.merge(log).empty
    unseen = np.where(read, -1, shares.loc[users[read.index]])
    np.testing.assert_allclose(offers["score"], -np.sort(-unseen)[:, :10].ravel())

    top = model.segments[0]["items"][0]
    item = int(top["item"])
    assert top["support"] == read[item][users == 0].sum()
    assert top["lift"] == pytest.approx(shares.loc[0, item] / read[item].mean())


def test_partitions_and_order_change_nothing_and_nothing_stays_cached(spark, planted, monkeypatch):
    *_, events, segmenter, model = planted
    monkeypatch.setattr(events_module, "_EVENTS_A_PARTITION", (12_000, 12_000))
    cached = set(spark.sparkContext._jsc.getPersistentRDDs())
    again = segmenter.fit(events.orderBy(F.rand(1)).repartition(7))
    assert again.describe() == model.describe()
    assert np.array_equal(again.clusters.clusterCenters(), model.clusters.clusterCenters())
    assert set(spark.sparkContext._jsc.getPersistentRDDs()) <= cached


def test_a_mixture_of_embeddings_in_a_saved_pipeline(spark, tmp_path):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 3)) + 8 * np.eye(3)[np.arange(40) % 2]
    items = [(f"i{i}", Vectors.dense(point)) for i, point in enumerate(points)]
    reads = [(u, f"i{2 * i + u % 2}") for u in range(60) for i in rng.choice(20, 4).tolist()]
    events = spark.createDataFrame([*reads, (60, "new")], ["user", "item"])
    segmenter = Segmenter(embedding="e", algorithm="gmm", k=2)
    stages = [segmenter.withItems(spark.createDataFrame(items, ["item", "e"]))]
    Pipeline(stages=stages).fit(events).save(str(tmp_path / "model"))
    model = PipelineModel.load(str(tmp_path / "model")).stages[0]

    *placed, unplaced = sorted(model.transform(events).collect())
    assert adjusted_rand_score(np.arange(60) % 2, [row.prediction for row in placed]) == 1
    assert all(row.probability[row.prediction] > 0.99 for row in placed)
    assert tuple(unplaced) == (60, None, None)
    mean = points[[int(item[1:]) for user, item in reads if user == 0]].mean(axis=0)
    np.testing.assert_allclose(by_user(model.userVectors(events))[0], mean, atol=1e-5)

    wider = model.withItems(spark.createDataFrame([("new", "[0, 8, 0]")], ["item", "e"]))
    found = by_user(wider.transform(events))
    assert found[60] == found[1] != found[0]


def test_a_model_of_format_1_still_places_users(spark):
    """It was fitted to events that carried their topics, so new items may bring theirs."""
    model = SegmenterModel.load(str(ROOT / "tests/saved_models/v1/segments"))
    assert [segment["name"] for segment in model.segments] == ["sport", "food"]
    rows = [("ann", 1, "sport"), ("bob", 99, "food"), ("cy", 98, "opera")]
    events = spark.createDataFrame(rows, ["user", "item", "tags"])
    assert by_user(model.transform(events)) == {"ann": 0, "bob": 1, "cy": None}
    assert model.recommend(events.limit(0)).collect() == []


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("string", ["a, b| c||", "['d', 'e|f']", " "], [["a, b", "c"], ["d", "e|f"], []]),
        ("array<int>", [[2, 2, None], None], [["2"], []]),
    ],
)
def test_topics_as_text_or_lists(spark, kind, values, expected):
    rows = [(float(i), f"T{i}", value) for i, value in enumerate(values)]
    items = spark.createDataFrame(rows * 2, f"item double, Title string, `a.b` {kind}")
    table = read_item_table(items, SegmentOptions(topics="a.b"), separator=None, is_log=False)
    assert [sorted(row["topics"]) for row in table.rows.sort_by("title").to_pylist()] == expected


@pytest.mark.parametrize(
    ("kind", "times"),
    [
        ("timestamp_ntz", [datetime(2024, 1, 1), datetime(2024, 1, 5)]),
        ("date", [date(2024, 1, 1), date(2024, 1, 5)]),
        ("string", ["2024-01-01T00:00:00Z", "2024-01-05 02:00:00+02:00"]),
        ("long", [1_700_000_000_000, 1_700_000_000_000 + 4 * 86_400_000]),
        ("int", [10, 14]),
    ],
)
def test_a_half_life_means_the_same_for_every_kind_of_time(spark, kind, times):
    rows = [(1, item, time) for item, time in enumerate(times)]
    events = spark.createDataFrame(rows, f"user int, item int, at {kind}")
    log = Segmenter(time="at", halfLife="48h").gather(events)
    assert sorted(log.histories.collect()[0].weights) == [0.25, 1]


def test_dates_in_text_are_not_numbers_with_a_unit(spark):
    rows = [(1, 1, "1970-01-01"), (1, 2, "1970-01-05")]
    events = spark.createDataFrame(rows, ["user", "item", "at"])
    for unit in (None, "days", "ms"):
        log = Segmenter(time="at", halfLife=2, timeUnit=unit).gather(events)
        assert sorted(log.histories.collect()[0].weights) == [0.25, 1]


def test_a_segmenter_is_not_saved_without_its_items(spark, tmp_path):
    with pytest.raises(InputError, match="cannot be saved"):
        Segmenter().withItems(spark.range(1)).save(str(tmp_path / "segmenter"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"user": "usr"}, 'no column "usr". Did you mean "user"'),
        ({"item": "list"}, '"list" holds array<double>, not ids'),
        ({"item": "blank"}, "No event has both"),
        ({"weightCol": "signed"}, '"signed" has the weight "-1.0"'),
        ({"weightCol": "text"}, '"text" has the weight "soon"'),
        ({"time": "text"}, '"text" has "soon", which is not a time'),
        ({"time": "digits", "halfLife": 3}, "20240102, whose unit is not clear"),
        ({"halfLife": 3}, "needs each event's time"),
        ({"time": "digits", "halfLife": "3 months"}, "span such as"),
        ({"algorithm": "gmm"}, "needs dense vectors"),
        ({"vectors": "topics"}, "need the column"),
        ({"embedding": "list"}, 'item "7" has two different values'),
        ({"embedding": "text"}, "other than a finite number"),
    ],
)
def test_refusals(spark, params, message):
    events = spark.sql(
        "select * from values (1, 7, array(1d), '', -1, 'soon', 20240101), "
        "(2, 7, array(2d), '', 1, 'soon', 20240102) "
        "t(user, item, list, blank, signed, text, digits)"
    )
    with pytest.raises(InputError, match=message):
        Segmenter(**params).fit(events)
