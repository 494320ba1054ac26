"""Each user's top unseen items, by the share of their segment that has read them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clustering_spark.core.rows import Features, Floats, Ints, Mask
from clustering_spark.core.statistics import NamedSums
from clustering_spark.segments.census import parts
from clustering_spark.segments.histories import Histories, find, places_in_runs
from clustering_spark.segments.vectors import Placer


class Picks(NamedTuple):
    user: Ints
    item: Ints
    rank: Ints  # From 1.
    score: Floats


class Rankings:
    """Every segment's items, best first. Ties go to the item with more users overall.

    The last ranking is everyone's. It serves the users who are in no segment, and fills up the
    list of a user who has seen all that their segment has.
    """

    def __init__(self, users: Features, sizes: Ints) -> None:
        """`users` (k + 1, items) and `sizes` are a census."""
        overall = users.sum(axis=0)
        self._lists = []
        for segment, size in enumerate(sizes[:-1]):
            row = users[[segment]]
            order = np.lexsort((row.indices, -overall[row.indices], -row.data))
            self._lists.append((row.indices[order], row.data[order] / max(1, size)))
        popular = np.argsort(-overall, kind="stable")[: np.count_nonzero(overall)]
        self._lists.append((popular, overall[popular] / sizes.sum()))

    def top(self, segments: Ints, seen: Features, n: int) -> Picks:
        """A user who has seen m items needs the first n + m, so work follows the events' number."""
        pieces: list[tuple[Ints, Ints, Floats]] = [
            (segments[:0], np.zeros(0, np.intp), np.zeros(0))
        ]
        for segment in np.unique(segments):
            users = np.flatnonzero(segments == segment)
            depths = n + np.diff(seen.indptr)[users]
            items, scores = self._first(segment, depths.max())
            depths = np.minimum(depths, len(items))
            user, at = np.repeat(users, depths), places_in_runs(depths)
            pieces.append((user, items[at], scores[at]))
        user, item, score = map(np.concatenate, zip(*pieces, strict=True))
        fresh = np.flatnonzero(~_is_stored(seen, user, item))
        fresh = fresh[np.argsort(user[fresh], kind="stable")]
        rank = 1 + places_in_runs(np.bincount(user[fresh]))
        best = fresh[rank <= n]
        return Picks(user[best], item[best], rank[rank <= n], score[best])

    def _first(self, segment: int, depth: int) -> tuple[Ints, Floats]:
        items, scores = self._lists[segment]
        if len(items) >= depth:
            return items, scores
        popular = self._lists[-1][0][: depth + len(items)]
        others = popular[~np.isin(popular, items)]
        return np.append(items, others), np.append(scores, np.zeros(len(others)))


@dataclass(frozen=True, eq=False)
class Recommender:
    """A fitted model as the workers hold it."""

    placer: Placer
    rankings: Rankings
    ids: Ints
    keys: pa.Array  # The same items' ids as text.

    def vectors(self, histories: Histories) -> pa.RecordBatch:
        return self.placer.encoder.batch(histories)

    def assignments(self, histories: Histories) -> pa.RecordBatch:
        return self.placer.batch(histories)

    def top(self, histories: Histories, n: int) -> pa.RecordBatch:
        picks = self.rankings.top(self.placer(histories).segments, histories.weights(self.ids), n)
        columns = {
            "user": histories.users.take(picks.user),
            "item": self.keys.take(picks.item),
            "rank": pa.array(picks.rank.astype(np.int32)),
            "score": pa.array(picks.score),
        }
        return pa.RecordBatch.from_pydict(columns)

    def score(self, histories: Histories, n: int) -> NamedSums:
        """Sums of recall and NDCG over the users who have held-out items."""
        seen = histories.weights(self.ids)
        held, counts = histories.held_out(self.ids)
        tested = counts > 0
        gains = 1 / np.log2(np.arange(n) + 2)
        ideal = np.cumsum(gains)[np.minimum(counts[tested], n) - 1]
        sums = NamedSums(users=tested.sum())
        rivals = {"segments": self.placer(histories).segments}
        rivals["popular"] = np.full(len(histories), self.placer.k)
        for name, segments in rivals.items():
            user, item, rank, _ = self.rankings.top(segments, seen, n)
            hit = _is_stored(held, user, item)
            hits = np.bincount(user[hit], minlength=len(counts))[tested]
            gained = np.bincount(user[hit], gains[rank[hit] - 1], len(counts))[tested]
            sums[name] = np.array([parts(hits / counts[tested]).sum(), parts(gained / ideal).sum()])
        return sums


def _is_stored(matrix: Features, rows: Ints, columns: Ints) -> Mask:
    """Whether a matrix with sorted indices has these entries, be they zero or not."""
    height, width = matrix.shape
    stored = np.repeat(np.arange(height) * width, np.diff(matrix.indptr)) + matrix.indices
    return find(stored, rows * width + columns)[1]
