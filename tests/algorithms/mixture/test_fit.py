import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture as SklearnMixture

from clustering_spark.algorithms.mixture.expectation import Density
from clustering_spark.algorithms.mixture.fit import check_dim, fit_mixture
from clustering_spark.algorithms.mixture.params import MixtureOptions
from clustering_spark.errors import InputError
from tests.helpers import blobs, in_memory, separated_blobs

KINDS = ["full", "tied", "diag", "spherical"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fit(x, weights=None, **settings):
    options = MixtureOptions(**settings)
    return fit_mixture(in_memory(x, weights, options.sampleRows, options.seed), options)


def labels(x, result):
    return Density(result.model.mixture)(x)["prediction"]


def unit_start(kind, means):
    k, d = means.shape
    ones = {"full": [np.eye(d)] * k, "tied": np.eye(d), "diag": np.ones((k, d))}
    return {
        "covarianceType": kind,
        "initialWeights": np.full(k, 1 / k),
        "initialMeans": means,
        "initialCovariances": np.array(ones.get(kind, np.ones(k))),
    }


def assert_positive_definite(mixture):
    for covariance in mixture.covariances:
        assert np.isfinite(np.linalg.cholesky(mixture.kind.matrix(covariance))).all()


# Near, the expanded form serves all components; far, some of them; wide, none.
@pytest.mark.parametrize(("dim", "far"), [(1, 0), (5, 0), (5, 1000), (70, 0)])
@pytest.mark.parametrize("kind", KINDS)
def test_iterations_equal_scikit_learns(kind, dim, far):
    x, truth = blobs(3000, dim, 3, spread=2 / np.sqrt(dim))
    x[truth == 0] += far
    start = unit_start(kind, np.array([x[truth == j][:9].mean(axis=0) for j in range(3)]))
    ours = fit(x, **start, regCovar=1e-4, tol=0, maxIter=6, sampleRows=100)
    theirs = SklearnMixture(
        3,
        covariance_type=kind,
        weights_init=start["initialWeights"],
        means_init=start["initialMeans"],
        precisions_init=start["initialCovariances"],
        init_params="random",
        reg_covar=1e-4,
        tol=0,
        max_iter=6,
    ).fit(x)
    mixture, scored = ours.model.mixture, Density(ours.model.mixture)(x)
    for found, expected in [
        (mixture.weights, theirs.weights_),
        (mixture.means, theirs.means_),
        (mixture.kind.compact(mixture.covariances), theirs.covariances_),
        (scored["probability"], theirs.predict_proba(x)),
        (scored["logDensity"], theirs.score_samples(x)),
        (
            [ours.summary.describe()["bic"], ours.summary.describe()["aic"]],
            [theirs.bic(x), theirs.aic(x)],
        ),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)
    assert ours.summary.describe()["iterations"] == 6


@pytest.mark.parametrize("kind", KINDS)
def test_the_likelihood_never_falls_without_a_regulariser(kind):
    x, _ = blobs(1500, 3, 4, spread=1.5)
    history = fit(x, **unit_start(kind, x[:4]), regCovar=0, tol=0, maxIter=60).summary.describe()[
        "history"
    ]
    assert np.diff(history).min() > -1e-9


@pytest.mark.parametrize("dim", [50, 200])
def test_separated_blobs_in_many_dimensions(dim):
    x, truth = blobs(1500, dim, 3, spread=3)
    result = fit(x, k=3)
    assert adjusted_rand_score(truth, labels(x, result)) == 1
    assert np.isfinite(result.summary.describe()["log_likelihood"])


@pytest.mark.parametrize("sample", [None, 500])
@pytest.mark.parametrize("kind", KINDS)
def test_blobs_near_and_very_far_with_a_constant_and_a_repeated_column(kind, sample):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=2000)
    first = np.array([0, 8, 100_000])[truth] + rng.normal(size=2000)
    x = np.column_stack([first, rng.normal(size=2000), np.full(2000, 0.1), first])
    result = fit(x, k=3, covarianceType=kind, sampleRows=sample)
    assert adjusted_rand_score(truth, labels(x, result)) > 0.995
    assert_positive_definite(result.model.mixture)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_units_do_not_change_the_clusters(kind):
    x, _ = blobs(1200, 3, 4, spread=2.5)
    rescaled = x * [1e6, 1, 1]
    plain, other = (fit(rows, k=4, covarianceType=kind) for rows in (x, rescaled))
    assert adjusted_rand_score(labels(x, plain), labels(rescaled, other)) > 0.99


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_count_as_repeats(kind):
    x, _ = blobs(400, 2, 3, spread=2)
    w = np.random.default_rng(0).integers(1, 5, len(x))
    settings = {**unit_start(kind, x[:3]), "sampleRows": 50}
    weighted, repeated = fit(x, w, **settings), fit(np.repeat(x, w, axis=0), **settings)
    np.testing.assert_allclose(
        weighted.model.mixture.covariances, repeated.model.mixture.covariances
    )
    assert weighted.summary.describe()["bic"] == pytest.approx(repeated.summary.describe()["bic"])


@pytest.mark.parametrize("trouble", ["far from all rows", "on one row"])
def test_a_collapsed_component_is_recovered(trouble):
    x, truth = separated_blobs(900, 2, 3, apart=12)
    means = np.array([x[truth == 0].mean(axis=0), x[truth > 0].mean(axis=0), x[truth == 0][0]])
    covariances = np.array([1, 40, 1e-12])[:, None, None] * np.eye(2)
    means[2] += 1e4 * (trouble == "far from all rows")
    result = fit(x, initialMeans=means, initialCovariances=covariances)
    assert adjusted_rand_score(truth, labels(x, result)) == 1
    assert "[2] collapsed" in result.summary.describe()["warnings"][0]


@pytest.mark.parametrize("ridge", [None, 0])
def test_an_outlier_keeps_a_component_of_its_own(ridge):
    x, _ = separated_blobs(600, 2, 2, apart=12)
    x[0] = 500
    result = fit(x, k=3, regCovar=ridge)
    assert result.summary.describe()["sizes"][-1] == 1
    assert_positive_definite(result.model.mixture)


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_sparse_rows_give_the_same_model(kind):
    x = np.where(np.random.default_rng(0).random((500, 80)) < 0.1, blobs(500, 80, 2)[0], 0)
    x[:, 0] += 1e6
    settings = {**unit_start(kind, x[:2]), "regCovar": 1e-3, "tol": 0, "maxIter": 3}
    stored, plain = (fit(rows, **settings) for rows in (sparse.csr_array(x), x))
    np.testing.assert_allclose(stored.model.mixture.means, plain.model.mixture.means, atol=1e-9)
    np.testing.assert_allclose(
        stored.model.mixture.covariances, plain.model.mixture.covariances, atol=1e-9
    )
    assert stored.summary.describe()["log_likelihood"] == pytest.approx(
        plain.summary.describe()["log_likelihood"], 1e-10
    )


def test_bic_finds_stretched_blobs_and_no_structure_in_one():
    x, _ = separated_blobs(1500, 3, 4, apart=8)
    stretch = np.array([[5, 2, 0], [0, 1, 0], [0, 1, 1e-3]])
    facts = fit(x @ stretch, k="auto", maxK=8).summary.describe()
    assert (len(facts["sizes"]), facts["clear_structure"]) == (4, True)
    for draw in (np.random.default_rng(0).normal, np.random.default_rng(0).uniform):
        assert not fit(draw(size=(800, 2)), k="auto", maxK=5).summary.describe()["clear_structure"]


@pytest.mark.parametrize(
    ("settings", "dim", "message"),
    [
        ({"k": 3}, 50_000, r"55\.88 GiB.*diag"),
        ({"initialMeans": [[0, 0]]}, 3, r"shape \(1, 3\)"),
        ({"initialMeans": [[0]], "initialWeights": [0]}, 1, "above 0"),
        ({"initialMeans": [[0, 0]], "initialCovariances": [[[1, 2], [2, 1]]]}, 2, "definite"),
    ],
)
def test_refusals(settings, dim, message):
    with pytest.raises(InputError, match=message):
        check_dim(MixtureOptions(**settings), dim)
