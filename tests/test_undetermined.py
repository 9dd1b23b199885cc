"""Where the data say little, the answer is still right, or its interval is wide, or it warns."""

import warnings

import numpy as np
import pytest
from estimators import no_stray_warnings, rms, with_missing
from matrices import NOISE, covered, fit, signal, with_outliers
from scipy import sparse

from bayesmf import BayesianNMF, BayesMFWarning

pytestmark = no_stray_warnings
ROWS, COLUMNS, RANK = 180, 60, 4
ROW, COLUMN = np.ogrid[:ROWS, :COLUMNS]


def studies(count, shared_columns=0, shared_rows=0):
    """The observed cells. The studies are interleaved, so that their order is no help."""
    return (ROW % count == COLUMN % count) | (shared_columns > COLUMN) | (shared_rows > ROW)


@pytest.mark.parametrize(
    "observed",
    [studies(2), studies(3), studies(2, shared_columns=2), studies(2, shared_rows=2)],
    ids=["two", "three", "two shared columns", "two shared rows"],
)
@pytest.mark.parametrize("stored", ["dense", "sparse"])
def test_groups_that_share_too_little_are_warned_of(observed, stored):
    X = signal(ROWS, COLUMNS, RANK)[0]
    X = np.where(observed, X, np.nan) if stored == "dense" else sparse.csr_array(X * observed)
    with pytest.warns(BayesMFWarning, match="groups that share too few"):
        fit(X, unstored="missing", noise="gaussian")


@pytest.mark.parametrize(
    "observed",
    [
        np.random.default_rng(1).random((ROWS, COLUMNS)) < 0.3,
        np.abs(ROW / ROWS - COLUMN / COLUMNS) < 0.3,
        ROW / ROWS + COLUMN / COLUMNS < 1.25,
        studies(2, shared_columns=16),
        studies(2, shared_rows=30),
    ],
    ids=["random", "band", "staircase", "shared columns", "shared rows"],
)
def test_missing_values_that_leave_the_matrix_in_one_piece_are_filled_without_a_warning(observed):
    X, truth, _ = signal(ROWS, COLUMNS, RANK)
    with warnings.catch_warnings():
        warnings.simplefilter("error", BayesMFWarning)
        model = fit(np.where(observed, X, np.nan))
    assert rms((model.reconstruct() - truth)[~observed]) < 2 * NOISE
    assert covered(model.predict_interval(), X)[~observed].mean() > 0.88


@pytest.mark.parametrize("center", [None, "features", "both"])
@pytest.mark.parametrize("scale", ["global", "both"])
def test_an_empty_row_is_the_average_row_with_the_spread_of_all(center, scale):
    X, _, rng = signal(ROWS, 30, 2)
    X += rng.uniform(20, 60, 30)
    model = fit(np.where(ROW == 5, np.nan, X), center=center, scale=scale)
    new = np.full((1, 30), np.nan)
    for filled in model.reconstruct()[5], model.impute(new)[0]:
        assert rms(filled - X.mean(axis=0)) < 0.1
    assert 0.9 < covered(model.predict_interval(new), X).mean() < 0.99


@pytest.mark.parametrize(("columns", "rank"), [(8, 5), (12, 9), (20, 17)])
def test_intervals_hold_when_the_rank_nears_the_number_of_columns(columns, rank):
    X = signal(400, columns, rank, noise=0.3)[0]
    holed = with_missing(X, 0.3)
    model, hidden = fit(holed), np.isnan(holed)
    assert 0.91 < covered(model.predict_interval(), X)[hidden].mean() < 0.985
    assert rms((model.reconstruct() - X)[hidden]) < 0.85 * X.std()


@pytest.mark.parametrize("factor", [10, -300])
@pytest.mark.parametrize("noise", ["auto", "asymmetric_laplace"])
def test_new_rows_far_larger_than_any_seen(factor, noise):
    X, truth, rng = signal(ROWS, COLUMNS, RANK)
    model = fit(with_outliers(X, rng), noise=noise)
    new = factor * truth[:40]
    best = np.linalg.lstsq(model.components_.T, new.T, rcond=None)[0].T @ model.components_
    assert rms(model.reconstruct(new) - new) < 2 * rms(best - new)


@pytest.mark.parametrize("seed", range(6))
def test_transform_finds_the_outliers_that_the_fit_found(seed):
    X, truth, rng = signal(120, 24, 3, noise=0.05, seed=seed)
    X = with_missing(X + 3 + 12 * (rng.random(X.shape) < 0.05), 0.15, seed + 100)
    model = fit(X)
    own, again = (np.abs(model.reconstruct(rows) - 3 - truth).max(axis=1) for rows in (None, X))
    assert np.mean(own < 0.5) > 0.95
    assert again[own < 0.5].max() < 0.6


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_a_prior_mean_gives_the_shapes_whatever_the_datas_unit(unit):
    rng = np.random.default_rng(0)
    spectra = rng.gamma(0.5, size=(4, 50))
    truth = rng.gamma(2, size=(80, 4)) @ spectra
    X = unit * (truth + NOISE * rng.standard_normal(truth.shape))
    model = BayesianNMF(4, prior_mean=spectra, random_state=0).fit(X)
    assert rms(model.reconstruct() / unit - truth) < NOISE
    assert np.corrcoef(model.components_, spectra).diagonal(4).min() > 0.95
