"""Segmenter and its model, on rows in memory. test_backends.py holds Spark to the same results."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from clustering_spark import InputError, Segmenter, SegmenterModel
from clustering_spark.segments.memory import events as memory_events

ROOT = Path(__file__).parents[2]
reading_log = runpy.run_path(str(ROOT / "examples/reading_log.py"))["reading_log"]


def by_user(rows):
    return {user: None if value is pd.NA else value for user, value in rows.iloc[:, :2].to_numpy()}


@pytest.fixture(scope="module")
def planted():
    log, groups = reading_log(users=1500, articles=1000, events=36_000, groups=5)
    log["seconds"] = np.random.default_rng(0).uniform(20, 60, len(log))
    segmenter = Segmenter(
        user="user_id", item="article_id", weightCol="seconds", time="read_at", halfLife="26w"
    )
    return log, groups, segmenter, segmenter.fit(log)


def test_planted_groups_are_found_and_offered_their_own_unseen_items(planted):
    log, groups, _, model = planted
    users = model.transform(log).set_index("user_id")["prediction"].sort_index()
    assert len(model.segments) == 5
    assert adjusted_rand_score(groups[users.index], users) >= 0.95
    assert [segment["size"] for segment in model.segments] == np.bincount(users).tolist()

    read = pd.crosstab(log["user_id"], log["article_id"]) > 0
    shares = read.groupby(users).mean()
    offers = model.recommend(log).sort_values(["user_id", "rank"])
    assert offers["rank"].tolist() == list(range(1, 11)) * len(users)
    assert offers.merge(log).empty
    unseen = np.where(read, -1, shares.loc[users[read.index]])
    np.testing.assert_allclose(offers["score"], -np.sort(-unseen)[:, :10].ravel())

    top = model.segments[0]["items"][0]
    item = int(top["item"])
    assert top["support"] == read[item][users == 0].sum()
    assert top["lift"] == pytest.approx(shares.loc[0, item] / read[item].mean())


def test_order_batches_and_kinds_of_column_change_nothing(planted, monkeypatch):
    log, _, segmenter, model = planted
    monkeypatch.setattr(memory_events, "_EVENTS_A_BATCH", 5000)
    kinds = {"user_id": "category", "article_id": "string", "seconds": "Float64"}
    assert segmenter.fit(log.sample(frac=1, random_state=0).astype(kinds)).describe() == (
        model.describe()
    )


def test_a_used_model_pickles_and_saves(planted, tmp_path):
    log, *_, model = planted
    offers = model.recommend(log[:500])
    model.save(str(tmp_path / "model"))
    for copy in (pickle.loads(pickle.dumps(model)), SegmenterModel.load(str(tmp_path / "model"))):
        assert copy.describe() == model.describe()
        pd.testing.assert_frame_equal(copy.recommend(log[:500]), offers)


def test_no_events_give_no_rows(planted):
    log, *_, model = planted
    for method in (model.transform, model.recommend, model.userVectors):
        assert method(log[:0]).empty and list(method(log[:0])) == list(method(log[:1]))


def test_a_mixture_of_embeddings():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 3)) + 8 * np.eye(3)[np.arange(40) % 2]
    items = pd.DataFrame({"item": [f"i{i}" for i in range(40)], "e": list(points)})
    reads = [(u, f"i{2 * i + u % 2}") for u in range(60) for i in rng.choice(20, 4).tolist()]
    events = pd.DataFrame([*reads, (60, "new")], columns=["user", "item"])
    model = Segmenter(embedding="e", algorithm="gmm", k=2).withItems(items).fit(events)

    *placed, unplaced = model.transform(events).itertuples(index=False)
    assert adjusted_rand_score(np.arange(60) % 2, [row.prediction for row in placed]) == 1
    assert all(row.probability[row.prediction] > 0.99 for row in placed)
    assert unplaced.prediction is pd.NA and unplaced.probability is None
    mean = points[[int(item[1:]) for user, item in reads if user == 0]].mean(axis=0)
    np.testing.assert_allclose(by_user(model.userVectors(events))[0], mean, atol=1e-5)

    found = by_user(model.withItems({"item": ["new"], "e": ["[0, 8, 0]"]}).transform(events))
    assert found[60] == found[1] != found[0]


def test_a_model_of_format_1_still_places_users():
    """It was fitted to events that carried their topics, so new items may bring theirs."""
    model = SegmenterModel.load(str(ROOT / "tests/saved_models/v1/segments"))
    assert [segment["name"] for segment in model.segments] == ["sport", "food"]
    events = {"user": ["ann", "bob", "cy"], "item": [1, 99, 98], "tags": ["sport", "food", "opera"]}
    assert by_user(model.transform(events)) == {"ann": 0, "bob": 1, "cy": None}


def test_a_segmenter_is_not_saved_without_its_items(tmp_path):
    with pytest.raises(InputError, match="cannot be saved"):
        Segmenter().withItems(pd.DataFrame({"item": [1]})).save(str(tmp_path / "segmenter"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"halfLife": 3}, "needs each event's time"),
        ({"time": "at", "halfLife": "3 months"}, "span such as"),
        ({"algorithm": "gmm"}, "needs dense vectors"),
        ({"vectors": "topics"}, "need the column"),
        ({"weightCol": "at"}, "No user has a vector"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(InputError, match=message):
        Segmenter(**params).fit(pd.DataFrame({"user": [1], "item": [1], "at": [0]}))
