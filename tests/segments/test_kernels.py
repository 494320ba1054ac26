"""Histories, vectors and rankings against plain arithmetic and scikit-learn."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import ndcg_score

from clustering_spark.segments.census import ONE, Census, distinctive
from clustering_spark.segments.histories import Histories, condense
from clustering_spark.segments.items import ItemTable
from clustering_spark.segments.ranking import Rankings, Recommender
from clustering_spark.segments.vectors import Placer, Space

IDS = np.arange(30)


def random_events(seed=0, n=600):
    rng = np.random.default_rng(seed)
    columns = {
        "user": rng.integers(40, size=n),
        "item": rng.integers(len(IDS), size=n),
        "weight": rng.lognormal(0, 2, n),
        "time": rng.integers(20, size=n).astype(float),
        "tie": rng.permutation(n),
    }
    return pd.DataFrame(columns)


def condensed(events, half_life=None, hold_out=False, batch_rows=64):
    table = pa.Table.from_pandas(pd.DataFrame(events).sort_values("user", kind="stable"))
    batches = condense(half_life, hold_out, table.to_batches(batch_rows))
    return pa.Table.from_batches(batches).combine_chunks().to_batches()[0]


def totals(events):
    table = events.pivot_table("weight", "user", "item", "sum", fill_value=0)
    return table.reindex(columns=IDS, fill_value=0).to_numpy()


def item_table(topics=None, embeddings=None):
    n = len(topics or embeddings)
    rows = {"id": range(n), "title": [None] * n, "topics": topics, "embedding": embeddings}
    rows = {name: values or [None] * n for name, values in rows.items()}
    return ItemTable().updated(ItemTable(pa.table(rows, ItemTable().rows.schema)))


def test_weights_decay_from_each_users_latest_event():
    events = random_events()
    events["time"] -= 1e6 * (events["user"] == 3)  # Long gone, yet not forgotten.
    age = events.groupby("user")["time"].transform("max") - events["time"]
    expected = totals(events.assign(weight=events["weight"] * 0.5 ** (age / 4)))
    found = Histories(condensed(events, half_life=4)).weights(IDS).toarray()
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_an_event_without_a_time_is_as_old_as_its_users_oldest():
    events = {"user": [1, 1, 1, 2], "item": [0, 1, 2, 0], "time": [0, 2, None, None]}
    assert condensed(events, half_life=1)["weights"].to_pylist() == [[0.25, 1, 0.25], [1]]


def test_a_user_whose_only_known_item_is_ancient_has_a_vector():
    histories = Histories(condensed({"user": [1, 1], "item": [0, 9], "time": [0, 1e9]}, 1))
    encoder = Space("embeddings", None, None).encoder(item_table(embeddings=[[3, 4]]), True)
    assert encoder(histories)[0].tolist() == [[3, 4]]


@given(st.integers(0, 99), st.integers(1, 700), st.booleans())
def test_no_bit_depends_on_the_order_or_the_batches(seed, batch_rows, hold_out):
    events = random_events()
    shuffled = events.sample(frac=1, random_state=seed)
    assert condensed(shuffled, 3, hold_out, batch_rows).equals(condensed(events, 3, hold_out))


def test_the_latest_fifth_is_held_out_and_decay_never_sees_it():
    events = random_events().sort_values(["time", "tie"], ascending=[False, True])
    by_user = events.groupby("user")
    is_held = by_user.cumcount() < by_user["item"].transform("size") // 5
    found = condensed(events, half_life=5, hold_out=True)
    assert found["weights"].equals(condensed(events[~is_held], half_life=5)["weights"])
    held, seen = (events[part].groupby("user")["item"].agg(set) for part in (is_held, ~is_held))
    assert found["held"].to_pylist() == [sorted(held.get(u, set()) - seen[u]) for u in seen.index]


def test_item_vectors_are_scikit_learns_tf_idf_of_the_roots():
    events = random_events()
    histories = Histories(condensed(events))
    users = Census(items=IDS).count(histories)["items"].toarray()[0]
    space = Space.of_terms("items", IDS, users, len(histories), 1000, IDS[:0])
    expected = TfidfTransformer().fit_transform(np.sqrt(totals(events))).toarray()
    np.testing.assert_allclose(space.encoder(ItemTable(), True)(histories)[0], expected)


def test_topic_vectors_are_tf_idf_and_keep_a_topic_that_everyone_reads():
    events = random_events()
    table = item_table([["all", f"t{item % 12:02}"] for item in IDS])
    histories, names = Histories(condensed(events)), table.topic_names()
    users = Census(topics=table.topics(names)).count(histories)["topics"].toarray()[0]
    space = Space.of_terms("topics", names, users, len(histories), 1000, names[:0])
    has_topic = np.column_stack([np.ones(len(IDS)), np.eye(12)[IDS % 12]])
    expected = TfidfTransformer().fit_transform(totals(events) @ has_topic).toarray()
    np.testing.assert_allclose(space.encoder(table, True)(histories)[0], expected)
    assert expected[:, 0].min() > 0


def test_embeddings_are_averaged_over_the_items_that_have_one():
    events = {"user": [1, 1, 1, 1, 2], "item": [0, 0, 2, 1, 1], "weight": [1.0, 2, 1, 50, 1]}
    table = item_table(embeddings=[[4, 0], None, [0, 8]])
    x, has_vector = Space("embeddings", None, None).encoder(table, True)(
        Histories(condensed(events))
    )
    assert x.tolist() == [[3, 2]] and has_vector.tolist() == [True, False]


def test_the_vocabulary_keeps_the_commonest_terms_and_the_needed():
    space = Space.of_terms("items", np.arange(4), np.array([5, 0, 9, 1]), 9, 2, np.array([7]))
    assert space.features.tolist() == [0, 2, 7]
    np.testing.assert_allclose(space.idf, 1 + np.log([10 / 6, 1, 10]))


@given(st.integers(0, 999), st.integers(1, 35))
def test_rankings_agree_with_sorting_every_item_for_every_user(seed, n):
    rng = np.random.default_rng(seed)
    counts = rng.integers(5, size=(4, 30)) * (rng.random((4, 30)) < 0.4)
    sizes, segments = np.array([9, 8, 7, 6]), rng.integers(4, size=25)
    seen = rng.random((25, 30)) < rng.random((25, 1))
    picks = Rankings(sparse.csr_array(counts), sizes).top(segments, sparse.csr_array(seen), n)
    overall, expected = counts.sum(axis=0), []
    for user, segment in enumerate(segments):
        share = counts[segment] / sizes[segment] if segment < 3 else overall / sizes.sum()
        unseen = [item for item in range(30) if overall[item] and not seen[user, item]]
        best = sorted(unseen, key=lambda item: (-share[item], -overall[item]))[:n]
        expected += [(user, item, rank, share[item]) for rank, item in enumerate(best, 1)]
    assert list(zip(*picks, strict=True)) == expected


def test_recall_and_ndcg_agree_with_scikit_learn():
    histories = Histories(condensed(random_events(), hold_out=True))
    encoder = Space("items", IDS, np.ones(len(IDS))).encoder(ItemTable(), True)
    placer = Placer(encoder, lambda x: {"prediction": np.zeros(len(x), int)}, "cosine", 1)
    counts = np.array([IDS + 1, 100 * (30 - IDS)])  # The segment's taste is everyone's reversed.
    rankings = Rankings(sparse.csr_array(counts), np.array([50, 5000]))
    sums = Recommender(placer, rankings, IDS, None).score(histories, 5)

    held = histories.held_out(IDS)[0].toarray()
    tested = held.any(axis=1)
    held, seen = held[tested], histories.weights(IDS).toarray()[tested] > 0
    for name, taste in (("segments", counts[0]), ("popular", counts.sum(axis=0))):
        scores = np.where(seen, -1, taste)
        hits = np.take_along_axis(held, np.argsort(-scores)[:, :5], axis=1).sum(axis=1)
        expected = [(hits / held.sum(axis=1)).mean(), ndcg_score(held, scores, k=5)]
        assert sums[name] / ONE / sums["users"] == pytest.approx(expected, abs=1e-6)


def test_a_description_needs_support_and_lift():
    # Read by: everyone; two users of segment 0 alone; many of it; some of it alone.
    users = sparse.csr_array([[100, 2, 60, 10], [300, 0, 20, 0]])
    first, second = distinctive(users, users, np.array([100, 300]), None)
    assert first == [
        (2, {"support": 60, "share": 0.6, "lift": pytest.approx(3)}),
        (3, {"support": 10, "share": 0.1, "lift": pytest.approx(4)}),
    ]
    assert second == []
