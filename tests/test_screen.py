"""The screen leaves out wild cells, and nothing that is structure."""

import numpy as np
import pytest
from estimators import no_stray_warnings, rms
from matrices import NOISE, fit, signal
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal

from bayesmf import BayesianNMF, RobustMF

pytestmark = no_stray_warnings
PLAIN = {"noise": "gaussian", "scale": "global"}


@pytest.mark.parametrize("columns", [10, 60])
def test_a_screened_fit_is_the_plain_fit_without_the_wild_cells(columns):
    X, _, rng = signal(120, columns, 2)
    cells = rng.choice(120, 6, replace=False), rng.integers(columns, size=6)
    hidden = X.copy()
    hidden[cells], X[cells] = np.nan, [5, -40, 999, -1e6, 1e12, 1e30]
    screened, plain = fit(X, screen=True, **PLAIN), fit(hidden, **PLAIN)
    assert screened.n_components_ == plain.n_components_ == 2
    assert rms(screened.reconstruct() - plain.reconstruct()) < 0.1 * NOISE
    assert screened.noise_.std == pytest.approx(plain.noise_.std, rel=0.02)


def test_named_gaussian_noise_stays_least_squares_and_still_reports():
    X, _, _ = signal(120, 30, 2)
    X[3, 4] += 20 * NOISE
    plain, screened = fit(X, 2, **PLAIN), fit(X, 2, screen=True, **PLAIN)
    assert plain.reconstruct()[3, 4] > screened.reconstruct()[3, 4] + 0.2 * NOISE
    assert plain.outlier_probability(X)[3, 4] > 0.99


@pytest.mark.parametrize("rank", ["auto", 3])
@pytest.mark.parametrize("size", [30, 1e4])
def test_the_markers_of_a_rare_group_are_a_factor(rank, size):
    X, truth, rng = signal(200, 40, 2)
    markers = size * np.outer(np.arange(200) < 10, np.arange(40) < 8) * rng.uniform(1, 2, 40)
    X += markers
    X[50, 20] = 3 * size
    model = fit(X, rank)
    assert model.n_components_ == 3
    assert rms(model.reconstruct() - truth - markers) < NOISE
    assert np.argwhere(model.outlier_probability(X) > 0.99).tolist() == [[50, 20]]


def test_columns_of_zeros_and_ones_have_no_outliers():
    X, truth, rng = signal(150, 60, 3)
    X[:, 20:] = truth[:, 20:] + rng.normal(size=(150, 40)) > 2
    model = fit(X, center="features")
    assert model.noise_.family == "gaussian"
    assert np.mean(model.outlier_probability(X)[:, 20:] > 0.5) < 0.002


def test_a_sparse_matrix_keeps_its_signal_and_loses_its_spike():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(200, 0.05), 4)
    X = np.sqrt(rng.poisson(12 * rng.dirichlet(np.full(4, 0.1), 400) @ topics))
    clean = BayesianNMF(4, noise="gaussian", scale="features", random_state=0)
    expected = clean.fit(sparse.csr_array(X)).reconstruct()
    X[7, 9] = 1e5
    model = BayesianNMF(4, random_state=0).fit(sparse.csr_array(X))
    assert rms(model.reconstruct() - expected) < 0.1 * rms(expected)
    assert model.outlier_probability(sparse.csr_array(X))[7, 9] > 0.99


@pytest.mark.parametrize("estimator", [RobustMF, BayesianNMF])
def test_a_new_row_can_have_a_known_component_that_the_fit_never_saw(estimator):
    rng = np.random.default_rng(0)
    known = rng.gamma(0.5, size=(3, 50))
    X = rng.normal(rng.gamma(2, size=(80, 2)) @ known[:2], NOISE)
    model = estimator(3, known_components=known, random_state=0).fit(X)
    row = rng.normal(np.array([[1.0, 2.0, 6.0]]) @ known, NOISE)
    np.testing.assert_allclose(model.transform(row), [[1, 2, 6]], atol=0.1)
    assert model.outlier_probability(row).max() < 0.5


def test_a_rows_score_is_its_density_under_the_planted_covariance():
    rng = np.random.default_rng(0)
    components = rng.normal(size=(2, 12))
    X = rng.normal(rng.normal(size=(2100, 2)) @ components, 0.5)
    covariance = components.T @ components + 0.25 * np.eye(12)
    found = fit(X[100:], center="features").score_samples(X[:100])
    assert rms(found - multivariate_normal(cov=covariance).logpdf(X[:100])) < 0.4


def test_ordinary_rows_have_uniform_p_values_whatever_is_missing():
    X, _, rng = signal(2400, 20, 3)
    X[rng.random(X.shape) < rng.uniform(0, 0.5, (2400, 1))] = np.nan
    found = fit(X[:400]).sample_diagnostics(X[400:], level=0.95)
    for rows in found["n_observed"] < 15, found["n_observed"] >= 15:
        assert 0.02 < found["is_outlier"][rows].mean() < 0.08
        assert found["p_value"][rows].mean() == pytest.approx(0.5, abs=0.06)


def test_trimmed_rows_do_not_bend_the_axes_and_still_get_scores():
    rng = np.random.default_rng(0)
    X = rng.normal(rng.normal(0, [5, 3, 1], (200, 3)) @ rng.normal(size=(3, 20)), 0.3)
    X[:30] = rng.normal(rng.normal(0, 8, 20), 2, (30, 20))
    axes = np.linalg.svd(X[30:] - X[30:].mean(axis=0))[2][:2].T
    plain, trimmed = (fit(X, center="features", trim=trim) for trim in (0, 0.25))
    bends = [np.degrees(subspace_angles(m.components_[:2].T, axes).max()) for m in (plain, trimmed)]
    assert bends[1] < 2 < 20 < bends[0]
    found = trimmed.sample_diagnostics(X)["is_outlier"]
    assert found[:30].all()
    assert found[30:].mean() < 0.04
    np.testing.assert_allclose(trimmed.scores_, trimmed.transform(X), atol=1e-3)


@pytest.mark.parametrize("estimator", [RobustMF, BayesianNMF])
@pytest.mark.parametrize(("code", "dtype"), [(-999, "f8"), (1e12, "f8"), (1e20, "f4")])
def test_a_code_in_a_tenth_of_one_column_is_no_factor(estimator, code, dtype):
    rng = np.random.default_rng(0)
    truth = rng.gamma(2, size=(200, 3)) @ rng.gamma(1, size=(3, 12))
    X = rng.normal(truth, NOISE).astype(dtype)
    X[:20, 2] = code
    model = estimator(random_state=0).fit(X)
    assert model.n_components_ == 3
    assert model.outlier_probability(X)[:20, 2].min() > 0.99
    assert rms(model.reconstruct() - truth) < NOISE


def test_rows_with_wrong_cells_do_not_become_the_standard():
    X, _, rng = signal(300, 12, 2)
    wrong = rng.random(X.shape) < 0.03
    X[wrong] += 50
    found = fit(X).sample_diagnostics(X)["is_outlier"]
    assert found[wrong.any(axis=1)].all()
    assert found[~wrong.any(axis=1)].mean() < 0.03
