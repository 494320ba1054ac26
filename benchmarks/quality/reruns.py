"""How steady segments are from one month to the next, and how well they recommend."""

import contextlib
import io

import numpy as np
import pandas as pd

import clustering_spark
from clustering_spark import Segmenter
from clustering_spark.app.main import run


def warm_start(bench):
    """Card holders who change cluster from a fit on a random 90% to --init-from on another."""
    table, shares = pd.read_csv(bench.file("credit-cards.csv")), []
    for pair in range(8):
        months = [table.sample(frac=0.9, random_state=2 * pair + month) for month in range(2)]
        folders = [str(bench.scratch / f"cards-{pair}-{month}") for month in range(2)]
        for rows, folder, more in zip(
            months, folders, (["--k", "8"], ["--init-from", folders[0]]), strict=True
        ):
            rows.to_parquet(source := f"{folder}.parquet", index=False)
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                assert (
                    run(["kmeans", "--input", source, "--output", folder, *more], bench.spark) == 0
                )
        both = table.loc[months[0].index.intersection(months[1].index)]
        before, after = (clustering_spark.load(folder).predict(both) for folder in folders)
        shares.append((before != after).mean())
    yield "k = 8, eight pairs", f"{min(shares):.1%} to {max(shares):.1%}"


def movielens(bench):
    """Recall and NDCG at 10 with k = 8, as the mean of seeds 0 to 4."""
    ratings, movies = (pd.read_csv(bench.file(f"movielens-{n}.csv")) for n in ("ratings", "movies"))
    segmenter = Segmenter(user="userId", item="movieId", time="timestamp", topics="genres", k=8)
    for vectors in ("items", "topics"):
        fits = (segmenter.withItems(movies).setVectors(vectors).setSeed(seed) for seed in range(5))
        runs = [fit.evaluate(ratings) for fit in fits]
        recall, ndcg = (np.mean([each[key] for each in runs]) for key in ("recall", "ndcg"))
        yield f"segments of {vectors}", f"{recall:.4f}, {ndcg:.4f}"
    yield "most popular", "{recall:.4f}, {ndcg:.4f}".format(**runs[0]["popular"])


FIGURES = [warm_start, movielens]
