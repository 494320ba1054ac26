import json

import numpy as np
import pytest

from clustering_spark.algorithms.kmeans.fit import fit_kmeans
from clustering_spark.algorithms.kmeans.params import KMeansOptions
from clustering_spark.algorithms.mixture.fit import fit_mixture
from clustering_spark.algorithms.mixture.params import MixtureOptions
from clustering_spark.engine.progress import watching
from clustering_spark.engine.runner import checkpointing
from tests.helpers import blobs, in_memory


class Store:
    def __init__(self, saved=None):
        self.saved, self.offered = saved, []

    def load(self, fingerprint):
        return self.saved

    def save(self, fingerprint, state):
        copy = {
            name: value.copy() if isinstance(value, np.ndarray) else json.loads(json.dumps(value))
            for name, value in state.items()
        }
        self.offered.append(copy)


@pytest.mark.parametrize(
    ("fit", "options"), [(fit_kmeans, KMeansOptions), (fit_mixture, MixtureOptions)]
)
def test_a_resumed_fit_repeats_no_work_and_ends_the_same(fit, options):
    rows = in_memory(blobs(3000, 2, 4, spread=1)[0], sample_rows=200)
    options = options(k="auto", maxK=4, sampleRows=200, tol=0, maxIter=5)
    first, seen = Store(), []
    with checkpointing(first):
        whole = fit(rows, options)
    with checkpointing(Store(first.offered[3])), watching(seen.append):
        resumed = fit(rows, options)
    assert resumed.summary.describe() == whole.summary.describe()
    assert [(step.stage, step.done) for step in seen] == [("Iteration", n) for n in (3, 4, 5)]
