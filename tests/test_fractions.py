"""Mixtures: fractions on the simplex, and the tightest components that hold the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from command_line import run_rendered, table
from estimators import no_stray_warnings, rms, with_missing
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment, nnls
from scipy.spatial.distance import cdist

import bayesmf
from bayesmf import BayesianNMF

pytestmark = no_stray_warnings


def mixtures(rank=3, brightness=0.0, noise=0.01, rows=400):
    """No row is more than 80% pure. Returns X, the fractions, the spectra and the brightness."""
    rng = np.random.default_rng(0)
    spectra = 0.2 + rng.random((rank, 40))
    fractions = rng.dirichlet(np.ones(rank), 5 * rows)
    fractions = fractions[fractions.max(axis=1) <= 0.8][:rows]
    scales = np.exp(brightness * rng.normal(size=rows))
    scales /= scales.mean()
    return rng.normal(scales[:, None] * fractions @ spectra, noise), fractions, spectra, scales


def fit(X, rank=3, std=None, **parameters):
    return BayesianNMF(rank, fractions=True, random_state=0, **parameters).fit(X, std=std)


def order_of(model, spectra):
    return linear_sum_assignment(cdist(spectra, model.components_))[1]


def error(model, spectra):
    """The purest rows are at about 0.08."""
    return rms(model.components_[order_of(model, spectra)] - spectra)


X, FRACTIONS, SPECTRA, _ = mixtures()


@pytest.mark.parametrize(("rank", "noise"), [(3, 0.0), (3, 0.02), (5, 0.005)])
@pytest.mark.parametrize("inference", ["variational", "map"])
def test_components_lie_beyond_the_purest_rows(rank, noise, inference):
    data, fractions, spectra, _ = mixtures(rank, noise=noise)
    model = fit(data, rank, inference=inference)
    assert error(model, spectra) < 0.015
    assert rms(model.scores_[:, order_of(model, spectra)] - fractions) < 0.02
    assert_allclose(model.scores_.sum(axis=1), 1)
    assert min(model.scores_.min(), model.components_.min()) >= 0
    assert_allclose(model.brightness_, 1, atol=0.02)


@pytest.mark.parametrize("spread", [0.3, 1.0])
def test_brightness_that_varies_changes_no_shape(spread):
    data, _, spectra, brightness = mixtures(brightness=spread, noise=0.003)
    model = fit(data)
    assert cdist(spectra, model.components_, "correlation").min(axis=1).max() < 0.002
    assert np.corrcoef(model.brightness_, brightness)[0, 1] > 0.98
    product = model.brightness_[:, None] * (model.scores_ @ model.components_)
    assert_allclose(model.reconstruct(), product)
    # A cell near the screen's limit may be left out by only one of the fit and `transform`.
    clear = np.abs(np.abs(model.standardized_residuals(data)) - 4).min(axis=1) > 0.4
    assert clear.mean() > 0.95
    assert_allclose(model.reconstruct(data)[clear], product[clear], atol=1e-4)
    assert_allclose(model.inverse_transform(model.scores_), model.scores_ @ model.components_)


def test_a_far_brighter_row_keeps_its_fractions():
    model = fit(X)
    assert_allclose(model.transform(X), model.scores_, atol=1e-4)
    assert_allclose(model.transform(5 * X), model.scores_, atol=0.02)
    assert rms(model.reconstruct(5 * X) - 5 * X) < 0.06


def test_missing_values_outliers_and_known_deviations():
    rng = np.random.default_rng(1)
    assert error(fit(with_missing(X, 0.4)), SPECTRA) < 0.015
    spiked = X + 5 * (rng.random(X.shape) < 0.03)
    assert error(fit(spiked), SPECTRA) < 0.015 < error(fit(spiked, noise="gaussian"), SPECTRA)
    std = np.where(rng.random(X.shape) < 0.2, 2.0, 0.01)
    noisy = rng.normal(FRACTIONS @ SPECTRA, std)
    model = fit(noisy, std=std)
    assert error(model, SPECTRA) < 0.015
    assert_allclose(model.transform(noisy, std=std), model.scores_, atol=1e-4)


def test_the_learned_brightness_makes_up_for_a_missing_cell():
    model, rows = fit(X), np.full((2, 40), np.nan)
    seen = np.argsort(np.ptp(SPECTRA, axis=0))[-2:]
    rows[0, seen] = X[0, seen]
    fractions, deviations = model.transform(rows, return_std=True)
    assert_allclose(fractions[0], model.scores_[0], atol=0.1)
    assert_allclose(fractions[1], 1 / 3, atol=0.05)
    assert deviations[1].min() > 0.15


@pytest.mark.parametrize("unit", [1.0, 1e-3])
@pytest.mark.parametrize("n_known", [1, 2, 3])
def test_known_components_stay_and_set_the_unit(n_known, unit):
    model = fit(X, known_components=unit * SPECTRA[:n_known])
    assert_array_equal(model.components_[:n_known], unit * SPECTRA[:n_known])
    assert error(model, unit * SPECTRA) < 0.015 * unit
    assert_allclose(model.brightness_, 1 / unit, rtol=0.03)
    assert rms(model.scores_[:, order_of(model, unit * SPECTRA)] - FRACTIONS) < 0.015
    assert_allclose(model.transform(X), model.scores_, atol=1e-4)


def test_components_that_are_much_alike_get_exact_fractions_and_honest_deviations():
    rng = np.random.default_rng(0)
    spectra = 1 + 0.02 * rng.random((4, 60))
    fractions = rng.dirichlet(np.full(4, 5.0), 300)
    data = rng.normal(rng.uniform(0.5, 1.5, (300, 1)) * fractions @ spectra, 0.0005)
    model = fit(data, 4, known_components=spectra)
    exact = np.array([nnls(spectra.T, row)[0] for row in data])
    assert_allclose(model.scores_, exact / exact.sum(axis=1, keepdims=True), atol=0.002)
    assert np.mean(np.abs(model.scores_ - fractions) < 1.96 * model.scores_std_) == pytest.approx(
        0.95, abs=0.04
    )


def test_the_rank_is_found_and_spare_components_get_nothing():
    assert fit(X, "auto").n_components_ == 3
    model = fit(X, 5, n_init=2)
    assert error(model, SPECTRA) < 0.015
    assert model.scores_[:, 3:].max() < 1e-5
    assert_allclose(fit(X, 1).scores_, 1)


def test_saving_pickling_and_refitting_without_fractions(tmp_path):
    model = fit(X)
    model.save(tmp_path / "model.npz")
    for copy in bayesmf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert copy.fractions
        assert_array_equal(copy.brightness_, model.brightness_)
        assert_array_equal(copy.transform(2 * X), model.transform(2 * X))
    assert not hasattr(model.set_params(fractions=False).fit(X), "brightness_")


def test_blocks_give_the_same_fit():
    array = pytest.importorskip("dask.array")
    model, lazy = fit(X), fit(array.from_array(X, chunks=(150, 40)))
    for name in "components_", "scores_", "scores_std_", "brightness_":
        assert_allclose(np.asarray(getattr(lazy, name)), getattr(model, name), atol=1e-4)


def test_from_a_shell(tmp_path):
    pd.DataFrame(X).add_prefix("band").to_csv(tmp_path / "in.csv", index=False)
    flags = ["--model", "nmf", "--fractions", "--rank", 3, "--stability", 3]
    assert run_rendered("fit", tmp_path / "in.csv", "-o", tmp_path / "out", *flags) == 0
    assert_allclose(table(tmp_path / "out/scores.csv").sum(axis=1), 1)
    assert_allclose(table(tmp_path / "out/samples.csv")["brightness"], 1, atol=0.02)
    assert table(tmp_path / "out/stability.csv")["stability"].min() == 1


def test_mistakes():
    with pytest.raises(ValueError, match="known_components"):
        fit(X, prior_mean=1.0)
    with pytest.raises(ValueError, match="True or False"):
        BayesianNMF(fractions="yes").fit(X)


def test_the_default_has_one_noise_scale_and_leaves_a_wild_cell_out():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(3, 0.4), 300) @ rng.gamma(1, 1, (3, 40))
    X = rng.normal(truth, np.linspace(0.01, 0.03, 40))
    X[5, 7] = 500
    model = BayesianNMF(3, fractions=True, random_state=0).fit(X)
    assert np.ptp(model.noise_.feature_scales) == 0
    assert abs(model.reconstruct() - truth).max() < 0.1


def test_columns_in_other_units_are_warned_of_and_then_fitted_alike():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(3, 0.4), 300) @ rng.gamma(1, 1, (3, 40))
    units = rng.permutation(np.logspace(-4, 4, 40))
    X = rng.normal(truth, 0.02) * units
    with pytest.warns(bayesmf.BayesMFWarning, match='pass scale="features"'):
        BayesianNMF(3, fractions=True, random_state=0).fit(X)
    for scale in "auto", "features":
        model = BayesianNMF(3, fractions=True, scale=scale, random_state=0).fit(X)
        assert rms(model.reconstruct() / units - truth) < 0.01
