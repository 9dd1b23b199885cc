"""The rank, where cells or their noise are spread unevenly."""

import numpy as np
import pytest
from estimators import no_stray_warnings, rms
from matrices import fit, signal
from scipy import sparse

pytestmark = no_stray_warnings


@pytest.mark.parametrize("shape", [(150, 90), (40, 300), (400, 25)], ids=str)
@pytest.mark.parametrize("deviations", [30, -200, 1e4])
@pytest.mark.parametrize("spikes", [1, 3])
def test_a_few_spikes_are_outliers_and_no_factors(shape, deviations, spikes):
    X, truth, rng = signal(*shape, 3, noise=0.02)
    cells = tuple(rng.choice(size, spikes, replace=False) for size in shape)
    X[cells] += 0.02 * deviations
    model = fit(X)
    assert model.n_components_ == 3
    assert model.outlier_probability(X)[cells].min() > 0.5
    assert np.abs(model.reconstruct() - truth)[cells].max() < 0.05


@pytest.mark.parametrize("seed", range(6))
def test_spikes_in_short_columns_are_no_factors_under_one_noise_scale(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 300)) + rng.normal(0, 0.02, (40, 300))
    X[tuple(rng.choice(size, 1 + seed % 3, replace=False) for size in X.shape)] += 4
    assert fit(X, scale="global").n_components_ == 3


@pytest.mark.parametrize(("groups", "width"), [(4, 10), (12, 4), (25, 3)])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (2, -5)])
def test_exact_blocks_are_factors_and_no_outliers(groups, width, low, high):
    inside = np.arange(10 * groups)[:, None] % groups == np.arange(groups * width) // width
    X = np.where(inside, high, low).astype(float)
    model = fit(X)
    assert model.n_components_ == groups
    assert np.abs(model.reconstruct() - X).max() < 0.05


@pytest.mark.parametrize("popular", ["items", "raters"])
def test_ratings_that_crowd_on_a_few(popular):
    rng = np.random.default_rng(0)
    rows, columns, rank = 500, 700, 6
    tastes = rng.normal(size=(rows, rank)) * np.geomspace(0.4, 0.12, rank)
    ratings = 3 + rng.normal(0, 0.5, (rows, 1)) + rng.normal(0, 0.5, columns)
    ratings = ratings + tastes @ rng.normal(size=(rank, columns))
    ratings = np.round(ratings + rng.normal(0, 0.7, ratings.shape)).clip(1, 5)
    chance = np.outer(rng.lognormal(-1, 0.7, rows), 30 / (5 + np.arange(columns)))
    draw = rng.random(chance.shape) / np.minimum(chance, 1)
    if popular == "raters":
        ratings, draw = ratings.T, draw.T
    X, held_out = sparse.csr_array(ratings * (draw < 0.8)), np.nonzero((draw >= 0.8) & (draw < 1))
    models = (fit(X, n, center="both", unstored="missing") for n in ("auto", rank))
    learned, given = (rms(m.predict_entries(*held_out) - ratings[held_out]) for m in models)
    assert learned < 1.005 * given


@pytest.mark.parametrize("pattern", ["a tenth", "graded"])
@pytest.mark.parametrize("shape", [(200, 80), (60, 250)], ids=str)
def test_loud_rows_are_neither_factors_nor_outliers(pattern, shape):
    rows = np.arange(shape[0])[:, None]
    noise = (
        np.where(rows % 10, 0.1, 1.5) if pattern == "a tenth" else 0.03 * 40 ** (rows / len(rows))
    )
    X, _, _ = signal(*shape, 3, noise)
    model = fit(X)
    assert model.n_components_ == 3
    assert np.mean(model.outlier_probability(X) > 0.5) < 0.01
