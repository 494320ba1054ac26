"""From histories to vectors, and from vectors to segments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from clustering_spark.core.decode import to_arrow
from clustering_spark.core.metrics import embed
from clustering_spark.core.rows import (
    Features,
    Floats,
    Ints,
    Mask,
    dense,
    is_sparse,
    scale_columns,
)
from clustering_spark.segments.histories import Histories
from clustering_spark.segments.items import ItemTable


def mean_of_items(histories: Histories, ids: Ints, rows: Features, damp: bool = False) -> Features:
    """Each user's weighted mean of the `rows` of their items. It is zero if they have none."""
    w = histories.weights(ids)
    w.eliminate_zeros()
    if damp:
        w.data = np.sqrt(w.data)
    w.data /= np.repeat(w @ np.ones(len(ids)), np.diff(w.indptr))
    return w.astype(rows.dtype) @ rows


@dataclass(frozen=True)
class Encoder:
    """Makes users' vectors. Every bit of one depends on that user's events alone."""

    kind: str
    ids: Ints
    rows: Features  # What each of those items adds to a vector.
    is_dense: bool

    def __call__(self, histories: Histories) -> tuple[Features, Mask]:
        """The vectors of the users who have one, and which users those are."""
        # The square root keeps a page that was reloaded all day from being the whole vector.
        x = mean_of_items(histories, self.ids, self.rows, damp=self.kind == "items")
        has_vector = (x != 0).sum(axis=1) > 0
        x = x[has_vector].astype(np.float64)
        if is_sparse(x):
            x.sort_indices()
            x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
            x = embed(x, "cosine")
        return (dense(x) if self.is_dense else x), has_vector

    def batch(self, histories: Histories) -> pa.RecordBatch:
        """The same as rows of a user and an ML vector."""
        x, has_vector = self(histories)
        n, dim = x.shape
        if is_sparse(x):
            indices, values = (pa.ListArray.from_arrays(x.indptr, v) for v in (x.indices, x.data))
        else:
            indices, values = pa.nulls(n, pa.list_(pa.int32())), to_arrow(x, np.ones(n, np.bool_))
        fields = {
            "type": pa.array(np.full(n, not is_sparse(x), np.int8)),
            "size": pa.array(np.full(n, dim, np.int32)),
            "indices": indices,
            "values": values,
        }
        vectors = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        users = histories.users.filter(pa.array(has_vector))
        return pa.record_batch([users, vectors], ["user", "features"])


@dataclass(frozen=True)
class Space:
    """What the positions of a vector mean."""

    kind: str
    features: Any  # Hashed item ids or topic names, ascending; or an embedding's positions.
    idf: Floats

    @classmethod
    def of_terms(
        cls, kind: str, terms: Any, users: Ints, everyone: int, most: int, needed: Any
    ) -> "Space":
        """The `most` terms by their number of `users`, and the `needed` ones in any case."""
        commonest = np.argsort(-users, kind="stable")[: min(most, np.count_nonzero(users))]
        features = np.union1d(terms[commonest], needed)
        counts = realign(users[None], terms, features)[0]
        # Smoothed as in scikit-learn, so that a topic that everyone reads still counts.
        return cls(kind, features, 1 + np.log((1 + everyone) / (1 + counts)))

    def encoder(self, table: ItemTable, is_dense: bool) -> Encoder:
        if self.kind == "items":
            ids, rows = self.features, sparse.csr_array(sparse.diags(self.idf))
        elif self.kind == "topics":
            ids, rows = table.topics(self.features)
            rows = scale_columns(rows, self.idf)
        else:
            ids, rows = table.embeddings()
        return Encoder(self.kind, ids, rows, is_dense)


def realign(values: Any, old: Any, new: Any) -> Floats:
    """Rows over the features `old` as rows over `new`, with zero for what `old` lacks."""
    _, source, target = np.intersect1d(old, new, assume_unique=True, return_indices=True)
    moved = np.zeros((len(values), len(new)))
    moved[:, target] = values[:, source]
    return moved


class Placed(NamedTuple):
    segments: Ints  # k for a user who has no vector.
    has_vector: Mask
    outputs: Mapping[str, Any]  # The clustering model's, for those who have.


@dataclass(frozen=True)
class Placer:
    encoder: Encoder
    labeller: Callable[[Features], Mapping[str, Any]]
    metric: str
    k: int

    def __call__(self, histories: Histories) -> Placed:
        x, has_vector = self.encoder(histories)
        outputs = self.labeller(embed(x, self.metric))
        segments = np.full(len(histories), self.k)
        segments[has_vector] = outputs["prediction"]
        return Placed(segments, has_vector, outputs)

    def batch(self, histories: Histories) -> pa.RecordBatch:
        """Rows of a user, their segment and, from a mixture, their memberships."""
        _, has_vector, outputs = self(histories)
        columns = {"segment": to_arrow(outputs["prediction"].astype(np.int32), has_vector)}
        if "probability" in outputs:
            columns["probability"] = to_arrow(outputs["probability"], has_vector)
        return pa.RecordBatch.from_pydict({"user": histories.users, **columns})
