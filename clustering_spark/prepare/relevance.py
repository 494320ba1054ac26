"""How much a column of few values should count: less, if the other columns cannot predict it.

A flag parts the rows perfectly whether or not it means anything, so distances would follow a
random one before any group that overlaps a little.
"""

import numpy as np

from clustering_spark.core.rows import Block, Floats, Ints, Mask

# A column counts in full from this R². A flag or a category, whose values part the rows more
# sharply than a count's, also needs half of the median column's.
_ENOUGH = 0.1
LEAST_FACTOR = 0.1
_RIDGE = 1e-6


def relevance(
    sample: Block, rows: float, owners: Ints, has_few_values: Mask, is_count: Mask
) -> Floats:
    """A factor for each column. `owners` (d) has the column of each feature.

    The sample holds as much evidence as `rows` plain rows.
    """
    factors = np.ones(len(has_few_values))
    if len(factors) < 2 or not has_few_values.any() or min(rows, len(sample.w)) < 2 * len(owners):
        return factors
    explained = _explained(sample, rows, owners)
    if np.isnan(explained).all():
        return factors
    # A column's variance is multiplied by its R², relative to what is enough.
    enough = np.where(is_count, _ENOUGH, max(_ENOUGH, float(np.nanmedian(explained)) / 2))
    shrunk = np.sqrt(np.clip(explained / enough, LEAST_FACTOR**2, 1))
    factors = np.where(has_few_values & ~np.isnan(shrunk), shrunk, 1)
    # Rounded, since the last digits of a matrix product depend on the machine.
    return (factors / factors[~np.isnan(shrunk)].max()).clip(max=1).round(2)


def _explained(sample: Block, rows: float, owners: Ints) -> Floats:
    """Each column's adjusted R², when regressed on all others. NaN for a constant one."""
    x, w = sample.x, sample.w / sample.w.sum()
    x = x - w @ x
    totals = np.bincount(owners, w @ (x * x))
    varies = totals > 1e-20
    x = x / np.sqrt(np.where(varies, totals, 1))[owners]
    # A block of the inverse covariance is the inverse of that block's residual covariance.
    precision = np.linalg.inv((x.T * w) @ x + _RIDGE * np.eye(len(owners)))
    sizes = np.bincount(owners)
    free = np.maximum(1, sizes - 1)
    found = np.full(len(totals), np.nan)
    for column in np.flatnonzero(varies):
        at = np.flatnonzero(owners == column)
        residual = np.linalg.inv(precision[np.ix_(at, at)]).trace()
        predictors = free.sum() - free[column]
        found[column] = 1 - residual * (rows - 1) / (rows - predictors - 1)
    return found
