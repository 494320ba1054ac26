import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clustering_spark.core.statistics import merge_all
from clustering_spark.core.value_counts import ValueCounts


def test_few_values_are_counted_exactly():
    counts = ValueCounts.of(np.array([2.5, -0.0, 0.0, -1e300, 2.5]), None)
    assert (counts.values.tolist(), counts.counts.tolist()) == ([-1e300, 0, 2.5], [1, 2, 2])


@given(
    st.integers(0, 99), st.integers(2, 30), st.sampled_from([0, 1.7e9]), st.sampled_from([0, 9000])
)
def test_bins_are_fine_and_the_same_however_the_rows_are_split(seed, parts, offset, exact_up_to):
    rng = np.random.default_rng(seed)
    x = np.append(offset + rng.normal(size=12_000), 1e15)
    whole = ValueCounts.of(x, None, exact_up_to)
    pieces = np.array_split(rng.permutation(x), parts)
    merged = merge_all(ValueCounts.of(piece, None, exact_up_to) for piece in pieces)
    np.testing.assert_equal(vars(merged), vars(whole))
    assert len(whole) <= 4096 and (whole.values[-1], whole.counts[-1]) == (1e15, 1)
    assert np.abs(np.repeat(whole.values, whole.counts.astype(int)) - np.sort(x)).max() < 0.01
