"""Give clusters ids that do not depend on how they were found."""

from functools import cmp_to_key

import numpy as np

from clustering_spark.core.rows import Floats, Ints


def by_falling_size(sizes: Floats | Ints, coordinates: Floats) -> Ints:
    """The clusters' present ids in their final order: largest first, ties by coordinates (k, d)."""
    # Rounding in the sums, which partitioning changes, must not decide a tie.
    noise = 1e-13 * np.abs(coordinates).max(initial=0)

    def compare(a: int, b: int) -> int:
        if sizes[a] != sizes[b]:
            return -1 if sizes[a] > sizes[b] else 1
        gaps = coordinates[a] - coordinates[b]
        return int(np.sign(gaps[(np.abs(gaps) > noise).argmax()]))

    return np.array(sorted(range(len(sizes)), key=cmp_to_key(compare)), dtype=np.intp)
