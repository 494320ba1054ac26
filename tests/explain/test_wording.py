"""Descriptions of given groups, with no Spark."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd

from clustering_spark import Preprocessor
from clustering_spark.core.rows import Block
from clustering_spark.explain.drawn import Drawn
from clustering_spark.explain.groups import Groups
from clustering_spark.explain.profile import Profile, ProfilePlan
from clustering_spark.explain.subject import Subject
from clustering_spark.prepare.estimator import source_of


def described(table, ids, **params):
    prepare, k = Preprocessor(**params).fit(table), ids.max() + 1
    names = prepare.featureNames()
    subject = Subject(None, SimpleNamespace(numFeatures=len(names)), names, prepare)
    values = source_of(table, []).prepared(prepare.recipe.plain()).values("features")
    plan = ProfilePlan(len(names), np.ones(k + 2), len(ids), 0, False)
    profile = Profile.of(Block(values, np.ones(len(ids))), ids, plan)
    sample = Drawn.of(profile.reservoir.sample(), k + 2, prepare.recipe.to_features)
    return Groups(subject, profile, sample).descriptions[:k]


def test_groups_that_differ_on_a_log_scale_get_other_words_that_are_true():
    rng, ids = np.random.default_rng(0), np.arange(1000) % 5
    recency = np.array([300, 300, 300, 20, 20])[ids] + rng.normal(0, 5, 1000)
    spend = rng.lognormal(np.array([1, 4, 6.5, 4, 9])[ids], np.where(ids == 4, 2, 0.2))
    table = pd.DataFrame({"recency": recency, "spend": spend})
    words = described(table, ids, inputCols=list(table), logCols=["spend"])
    assert len({re.sub(r"\(.*?\)", "", each) for each in words}) == 5
    for at, each in enumerate(words):
        for word, name in re.findall(r"(high|low) (\w+)", each):
            assert (table[name][ids == at].mean() > table[name].mean()) == (word == "high")


def test_what_most_of_a_group_has_is_never_seldom():
    ids = np.repeat([0, 1], [100, 900])
    plan = np.where(np.arange(1000) < 32, np.resize(list("bcde"), 1000), "a")
    table = pd.DataFrame({"plan": plan, "member": plan == "a"})
    words = described(table, ids, scale="auto")[0]
    assert "less often plan=a (68%)" in words and "less often member (68%)" in words
