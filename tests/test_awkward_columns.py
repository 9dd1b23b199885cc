"""No single column decides the fit of the others."""

import numpy as np
import pytest
from estimators import no_stray_warnings, rms
from matrices import NOISE, fit, signal
from sklearn.neighbors import NearestCentroid

from bayesmf import BayesianNMF, RobustMF

pytestmark = no_stray_warnings
each_scale = pytest.mark.parametrize("scale", ["auto", "features", "both"])
each_center = pytest.mark.parametrize("center", [None, "features"])


def error_of_the_rest(model, truth):
    return rms(model.reconstruct()[:, : truth.shape[1]] - truth)


@each_scale
@each_center
@pytest.mark.parametrize(("level", "dtype"), [(1, "f8"), (-3e4, "f8"), (7, "f4")])
def test_a_constant_that_wobbles_in_its_last_digit(scale, center, level, dtype):
    X, truth, rng = signal(150, 14, 2)
    wobble = level * (1 + np.finfo(dtype).eps * rng.integers(-2, 3, len(X)))
    model = fit(np.column_stack([X, wobble]).astype(dtype), scale=scale, center=center)
    assert error_of_the_rest(model, truth) < 0.7 * NOISE
    assert rms(model.reconstruct()[:, -1] / level - 1) < 0.01


@each_scale
@pytest.mark.parametrize(("slope", "intercept"), [(1, 0), (-1e-3, 0), (1.8, 32)])
def test_a_column_that_is_given_twice(scale, slope, intercept):
    X, truth, _ = signal(150, 14, 3, noise=0.5)
    X = np.column_stack([X, slope * X[:, 4] + intercept])
    model = fit(X, scale=scale, center="features")
    assert model.n_components_ in (3, 4)  # the twins' noise is something that two columns share
    assert error_of_the_rest(model, truth) < 0.7 * 0.5
    explained = 1 - rms((X - model.reconstruct()) / X.std(axis=0)) ** 2
    assert model.explained_variance_ratio_.sum() == pytest.approx(explained, abs=0.1)


@pytest.mark.parametrize("scale", ["auto", "features"])
@pytest.mark.parametrize("estimator", [RobustMF, BayesianNMF])
def test_rare_counts_do_not_hide_the_groups(estimator, scale):
    rng = np.random.default_rng(0)
    groups = np.arange(180) % 3
    rates = np.column_stack([rng.gamma(1, 1, (3, 40)), np.full((3, 60), 0.02)])
    X = np.sqrt(rng.poisson(rates[groups]))
    scores = estimator(scale=scale, random_state=0).fit(X).scores_
    scores = scores / scores.std(axis=0)
    assert NearestCentroid().fit(scores, groups).score(scores, groups) > 0.95


@each_scale
@pytest.mark.parametrize("side", [1, -1])
def test_columns_that_mostly_sit_at_a_limit(scale, side):
    X, _, rng = signal(150, 40, 3, noise=0.5)
    X[:, :15] = np.minimum(X[:, :15], np.quantile(X[:, :15], 0.15, axis=0))
    X *= side
    hidden = rng.random(X.shape) < 0.2
    errors = fit(np.where(hidden, np.nan, X), scale=scale, center="features").reconstruct() - X
    assert rms(errors[:, 15:][hidden[:, 15:]]) < 1.25 * 0.5
    # No straight line fits the capped ones. Robust noise settles on the limit, their median.
    of_medians = (np.median(X, axis=0) - X)[:, :15][hidden[:, :15]]
    assert rms(errors[:, :15][hidden[:, :15]]) < 1.02 * rms(of_medians)


@each_center
@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("dead", [3, 90])
def test_dead_or_saturated_channels(center, level, dead):
    X, truth, _ = signal(90, 30, 2)
    X = np.column_stack([X, np.full((len(X), dead), level)])
    model = fit(X, center=center)
    assert model.n_components_ == 2 + (level != 0 and center is None)
    assert error_of_the_rest(model, truth) < 0.5 * NOISE
    assert np.mean(model.outlier_probability(X)[:, :30] > 0.5) < 0.01


@each_center
@pytest.mark.parametrize("share", [1, 0.1])
@pytest.mark.parametrize(("fill", "dtype"), [(-9999, "f8"), (1e30, "f8"), (-3.4e38, "f4")])
def test_fill_values_in_a_column(center, share, fill, dtype):
    X, truth, rng = signal(80, 31, 2)
    X[rng.random(len(X)) < share, -1] = fill
    assert error_of_the_rest(fit(X.astype(dtype), center=center), truth[:, :-1]) < 0.6 * NOISE


@pytest.mark.parametrize("center", [None, "features", "both"])
@pytest.mark.parametrize("offset", [3e3, -5e4])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_float32_far_from_zero(center, offset, missing):
    X, truth, rng = signal(160, 24, 2)
    X[rng.random(X.shape) < missing] = np.nan
    model = fit((X + offset).astype("f4"), center=center)
    assert model.noise_.std == pytest.approx(NOISE, rel=0.15)
    assert rms(model.reconstruct().astype(float) - offset - truth) < 0.6 * NOISE
