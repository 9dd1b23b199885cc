"""Large fits of high rank, whose factors have diagonal covariances and take gradient steps."""

from functools import cache

import numpy as np
import pytest
from estimators import assert_same, no_stray_warnings, outputs, rms, with_missing
from matrices import NOISE, covered, fit, signal, with_outliers
from scale import assert_same_fit, chunked
from scipy import sparse

import bayesmf

pytestmark = no_stray_warnings
ROWS, COLUMNS, RANK = 900, 700, 20
OPTIONS = {
    "plain": {},
    "holes": {"noise": "gaussian_mixture", "scale": "global", "center": "both"},
    "sparse": {"noise": "gaussian", "scale": "global", "unstored": "missing"},
    "scales": {"noise": "gaussian_mixture", "scale": "both"},
}
each_case = pytest.mark.parametrize("name", OPTIONS)


@cache
def case(name):
    """Return (the model, its X, the truth, the noise's deviations, a second draw of every cell)."""
    rng = np.random.default_rng(1)
    noise = np.full((ROWS, COLUMNS), NOISE)
    if name == "scales":
        noise *= rng.lognormal(0, 0.5, (ROWS, 1)) * rng.lognormal(0, 0.5, COLUMNS)
    truth = signal(ROWS, COLUMNS, RANK)[1]
    if name == "holes":
        truth += rng.normal(5, 3, (ROWS, 1)) + rng.normal(0, 3, COLUMNS)
    X, again = (
        with_outliers(truth + rng.normal(0, noise), rng, 0.05 * (name != "sparse"))
        for _ in range(2)
    )
    if name in ("holes", "sparse"):
        X = with_missing(X, 0.15, seed=2)
    if name == "sparse":
        X = sparse.csr_array(np.nan_to_num(X))
    model = fit(X, **OPTIONS[name])
    assert model._fitted.model["components.form"] == "diagonal"
    return model, X, truth, noise, again


@each_case
def test_the_rank_and_the_truth_are_found(name):
    model, _, truth, noise, _ = case(name)
    assert (model.n_components_, model.converged_) == (RANK, True)
    least_squares = np.sqrt(RANK * (ROWS + COLUMNS) / (0.8 * truth.size))
    assert rms((model.reconstruct() - truth) / noise) < 1.2 * least_squares


@each_case
def test_deviations_and_intervals_hold(name):
    model, _, truth, _, again = case(name)
    mean, std = model.reconstruct(return_std=True)
    assert 0.92 < np.mean(np.abs(mean - truth) < 1.96 * std) < 0.98
    assert covered(model.predict_interval(level=0.9), again).mean() == pytest.approx(0.9, abs=0.02)


@each_case
def test_transform_is_close_to_the_fits_own_scores(name):
    model, X, *_ = case(name)
    scores, std = model.transform(X[:150], return_std=True)
    assert rms((scores - model.scores_[:150]) / model.scores_std_[:150]) < 0.3
    assert rms(np.log(std / model.scores_std_[:150])) < 0.1


def test_blocks_give_the_fit_of_memory():
    expected, X, *_ = case("scales")
    # A fit of this size works on its cells in floats.
    assert_same_fit(fit(chunked(X, (400, 1, 499)), **OPTIONS["scales"]), expected, 1e-4)


def test_the_model_can_be_saved(tmp_path):
    model, X, *_ = case("plain")
    model.save(tmp_path / "model")
    assert_same(outputs(bayesmf.load(tmp_path / "model"), X[:9]), outputs(model, X[:9]))


def test_very_unequal_known_deviations_keep_full_covariances():
    _, truth, rng = signal(2500, 120, 17)
    std = 0.3 * 10 ** rng.uniform(-2, 2, truth.shape)
    model = bayesmf.RobustMF(17, noise="gaussian", scale="global", random_state=0)
    fitted, deviations = model.fit(rng.normal(truth, std), std=std).reconstruct(return_std=True)
    assert np.mean(abs(fitted - truth) < 1.96 * deviations) > 0.92
