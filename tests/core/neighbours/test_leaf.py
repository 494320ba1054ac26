import numba
import numpy as np
import pytest

from clustering_spark.core.neighbours import intrinsics, kdtree, leaf


@pytest.mark.parametrize("module", [intrinsics, leaf])
def test_a_scan_finds_the_points_in_reach_with_numbas_internals_and_without(module):
    scan, lowest_bit, prefetch = module.scan, module.lowest_bit, module.prefetch

    @numba.njit
    def run(columns, query, squared):
        prefetch(query, 0)
        bits = scan(columns, 3, 41, query, 2.0, squared)
        return bits, lowest_bit(bits)

    columns, query, squared = (
        np.random.default_rng(0).normal(size=(3, 70)),
        np.ones(3),
        np.empty(64),
    )
    bits, first = run(columns, query, squared)
    expected = np.square(columns[:, 3:44].T - query).sum(axis=1)
    np.testing.assert_allclose(squared[:41], expected)
    near = np.flatnonzero(expected <= 2).tolist()
    assert [at for at in range(64) if bits >> at & 1] == near and first == near[0]
    assert kdtree.scan is intrinsics.scan


@pytest.mark.parametrize("module", [intrinsics, leaf])
def test_a_scan_finds_the_points_that_reach_a_box(module):
    scan_box, rng = module.scan_box, np.random.default_rng(0)
    columns, limits = rng.normal(size=(3, 64)), rng.uniform(-1, 3, 64)
    box = np.array([[0.0, -1, 0.5], [1, 0, 0.5]])
    bits = numba.njit(lambda a, b, c: scan_box(a, 64, b, c))(columns, box, limits)
    near = np.square(columns.T - columns.T.clip(*box)).sum(axis=1) <= limits
    assert [bool(bits >> at & 1) for at in range(64)] == near.tolist()
