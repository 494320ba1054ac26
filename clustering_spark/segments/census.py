"""Count what each segment's users read, and find what sets a segment apart.

All sums are of integers, so that they are the same however the users are partitioned.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clustering_spark.core.rows import Features, Floats, Ints
from clustering_spark.core.statistics import NamedSums
from clustering_spark.segments.histories import Histories
from clustering_spark.segments.results import Lift
from clustering_spark.segments.vectors import Placer, mean_of_items

ONE = 1 << 24  # Fractions are counted in so many parts.
_LARGEST_SCORE = 1e4
_LISTED = 10
_USUAL_SUPPORT = 5
_LEAST_LIFT = 1.05


def parts(fractions: Floats) -> Ints:
    return np.rint(np.clip(fractions, -_LARGEST_SCORE, _LARGEST_SCORE) * ONE).astype(np.int64)


@dataclass(frozen=True)
class Census:
    """What to count. Results have a row a segment, then one for the users who are in none."""

    placer: Placer | None = None
    items: Ints | None = None
    topics: tuple[Ints, Features] | None = None
    earlier: Placer | None = None

    def count(self, histories: Histories) -> NamedSums:
        counts = NamedSums()
        if self.placer:
            segments, _, outputs = self.placer(histories)
            members = _members(segments, self.placer.k)
            counts["closeness"] = parts(outputs.get("distance", outputs.get("logDensity"))).sum()
        else:
            members = _members(np.zeros(len(histories), np.intp), 0)
        counts["sizes"] = members.sum(axis=1)
        if self.items is not None:
            counts["items"] = members @ (histories.weights(self.items) > 0)
        if self.topics:
            shares = mean_of_items(histories, *self.topics)
            counts["topics"] = members @ (shares > 0)
            shares.data = parts(shares.data)
            counts["topic_shares"] = members @ shares
        if self.earlier:
            counts["flows"] = _members(self.earlier(histories).segments, self.earlier.k) @ members.T
        return counts


def _members(segments: Ints, k: int) -> Features:
    n = len(segments)
    return sparse.csr_array((np.ones(n, np.int64), (segments, np.arange(n))), shape=(k + 1, n))


def distinctive(
    users: Features, amounts: Features, sizes: Ints, min_support: int | None
) -> list[list[tuple[int, Lift]]]:
    """For each segment, the columns that tell most about it, with their figures.

    `users` (k, columns) is the support, and `amounts` is what a share is the mean of. The order is
    by share × log lift, a column's term in the segment's divergence from everyone: lift alone
    would put first whatever only a handful have read.
    """
    overall = amounts.sum(axis=0) / sizes.sum()
    found = []
    for segment, size in enumerate(sizes):
        support, shares = (table[[segment]].toarray()[0] for table in (users, amounts))
        shares = shares / max(1, size)
        needed = min_support or np.clip(size // 2, 2, _USUAL_SUPPORT)
        at = np.flatnonzero((support >= needed) & (shares > _LEAST_LIFT * overall))
        best = at[np.argsort(-shares[at] * np.log(shares[at] / overall[at]), kind="stable")]
        found.append(
            [(int(j), _figures(support[j], shares[j], overall[j])) for j in best[:_LISTED]]
        )
    return found


def _figures(support: int, share: float, overall: float) -> Lift:
    return {"support": int(support), "share": float(share), "lift": float(share / overall)}
