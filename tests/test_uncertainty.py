"""Deviations, intervals and outlier probabilities mean what they say."""

import numpy as np
import pytest
from estimators import FAMILIES, make, no_stray_warnings, planted, with_missing

from bayesmf import RobustMF
from bayesmf.datasets import make_low_rank

pytestmark = no_stray_warnings


def coverage(mean, std, truth):
    return np.mean(np.abs(mean - truth) < 1.96 * std)


def inside(cells, interval):
    return (interval[0] < cells) & (cells < interval[1])


@pytest.fixture(scope="module", params=["gaussian", "outliers", "student_t", "exponential"])
def fitted(request):
    """Return the whole problem, its cells with 30% hidden, and a fit to the first 300 rows."""
    problem = make_low_rank(400, 90, 3, noise=request.param, random_state=0)
    X = with_missing(problem.X, 0.3)
    return problem, X, RobustMF(random_state=0).fit(X[:300])


def test_deviations_cover_the_low_rank_part(fitted):
    problem, X, model = fitted
    assert 0.9 < coverage(*model.reconstruct(return_std=True), problem.truth[:300]) < 0.99
    assert 0.9 < coverage(*model.reconstruct(X[300:], True), problem.truth[300:]) < 0.99


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_intervals_cover_hidden_cells(fitted, level):
    problem, X, model = fitted
    for rows, given in (np.s_[:300], None), (np.s_[300:], X[300:]):
        covered = inside(problem.X[rows], model.predict_interval(given, level))
        assert covered[np.isnan(X[rows])].mean() == pytest.approx(level, abs=0.05)


@pytest.mark.parametrize("name", ["nmf", "nmf-gaussian_mixture", "stream", "stream-posterior"])
def test_nonnegative_models_are_calibrated_too(name):
    whole, truth = planted(300, 60)
    X = with_missing(whole, 0.3)
    model = make(name).fit(X)
    assert 0.9 < coverage(*model.reconstruct(X, return_std=True), truth) < 0.995
    assert 0.92 < inside(whole, model.predict_interval(X))[np.isnan(X)].mean() < 0.98


def test_intervals_follow_each_columns_units():
    units = np.logspace(-3, 3, 60)
    whole = planted(300, 60)[0] * units
    X = with_missing(whole, 0.3)
    covered = inside(whole, make("robust-scaled").fit(X).predict_interval())
    for columns in np.s_[:, :20], np.s_[:, 40:]:
        assert 0.91 < covered[columns][np.isnan(X[columns])].mean() < 0.99


def test_a_row_with_fewer_cells_is_less_certain():
    X = planted(100, 60)[0]
    quarter = np.where(np.arange(60) < 15, X, np.nan)
    model = make("robust").fit(X)
    ratio = model.transform(quarter, return_std=True)[1] / model.transform(X, return_std=True)[1]
    np.testing.assert_allclose(ratio, 2, rtol=0.25)


@pytest.mark.parametrize("family", ["auto", *FAMILIES])
def test_gaussian_noise_has_almost_no_outliers(family):
    X = make_low_rank(150, 80, 3, noise="gaussian", random_state=0).X
    probability = RobustMF(noise=family, random_state=0).fit(X).outlier_probability(X)
    assert probability.min() >= 0
    assert np.mean(probability > 0.5) < 0.002


@pytest.mark.parametrize("family", ["auto", *FAMILIES[1:]])
def test_planted_outliers_are_flagged(family):
    problem = make_low_rank(150, 80, 3, noise="outliers", missing=0.2, random_state=0)
    probability = (
        RobustMF(noise=family, random_state=0).fit(problem.X).outlier_probability(problem.X)
    )
    np.testing.assert_array_equal(np.isnan(probability), np.isnan(problem.X))
    size = np.abs(problem.X - problem.truth) / 0.1
    assert np.mean(probability[size > 8] > 0.5) > 0.99
    assert np.mean(probability[size < 2] > 0.5) < 0.001
    assert np.nansum(probability) == pytest.approx(problem.outliers.sum(), rel=0.15)
