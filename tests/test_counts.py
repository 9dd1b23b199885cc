"""CountNMF against planted truth, a NumPy twin and SciPy's distributions."""

import numpy as np
import pandas as pd
import pytest
from estimators import (
    assert_finite,
    assert_same,
    no_stray_warnings,
    outputs,
    planted_counts,
    relative_error,
    with_missing,
)
from scipy import sparse, stats
from scipy.special import digamma, gammaln

from bayesmf import BayesMFWarning, CountNMF

pytestmark = no_stray_warnings

X, MEANS = planted_counts()


def fit(X, *rank, **parameters):
    return CountNMF(*rank, **{"random_state": 0, **parameters}).fit(X)


@pytest.mark.parametrize("dispersion", [0, 0.3])
@pytest.mark.parametrize("rank", [1, 4, 10])
def test_the_rank_the_dispersion_and_the_intervals_are_right(rank, dispersion):
    counts, means = planted_counts(250, 120, rank, dispersion)
    train = with_missing(counts)
    model, hidden = fit(train), np.isnan(train)
    assert model.n_components_ == rank
    assert model.dispersion_ == pytest.approx(dispersion, rel=0.12, abs=0.003)
    lower, upper = model.predict_interval()
    covered = (lower <= counts) & (counts <= upper)
    assert covered[hidden].mean() > 0.94
    assert covered[hidden & (means > np.quantile(means, 0.9))].mean() > 0.91
    law = (
        stats.nbinom(1 / dispersion, 1 / (1 + dispersion * means))
        if dispersion
        else stats.poisson(means)
    )
    assert (upper - lower).mean() < 1.2 * np.diff(law.interval(0.95), axis=0).mean()


def test_noise_in_small_counts_makes_no_components():
    assert fit(planted_counts(200, 150, 1, 0.5, level=0.5)[0]).n_components_ == 1


def test_components_sum_to_one_and_scores_are_in_counts():
    model = fit(X)
    np.testing.assert_allclose(model.components_.sum(axis=1), 1)
    np.testing.assert_allclose(model.scores_.sum(axis=1), X.sum(axis=1), rtol=0.02, atol=1)
    np.testing.assert_allclose(model.scores_ @ model.components_, model.reconstruct())
    assert relative_error(model.transform(X), model.scores_) < 0.02
    assert (np.diff(model.explained_variance_ratio_) <= 0).all()
    explained = 1 - ((X - MEANS) ** 2).sum() / (X**2).sum()
    assert model.explained_variance_ratio_.sum() == pytest.approx(explained, abs=0.01)
    assert model.noise_.family == "poisson"


def test_the_deviations_of_the_means_are_calibrated():
    counts, means = planted_counts(200, 100, 4, 0.2)
    fitted, deviations = fit(counts).reconstruct(return_std=True)
    assert 0.88 < np.mean(abs(fitted - means) < 1.96 * deviations) < 0.99


def test_new_rows_and_their_bound_match_a_numpy_twin():
    model = fit(X, 3, dispersion=0)
    record, rows = model._fitted.model, with_missing(X[:8])
    seen, counts = ~np.isnan(rows), np.nan_to_num(rows)
    H, V, a = record["counts.geometric"], model.components_.T, record["counts.prior_shape"]
    depths = (counts.sum(axis=1) + 0.5) / (
        seen @ record["counts.shares"][0] + 0.5 / record["counts.mean_depth"]
    )
    b = a / (record["counts.prior_mean"] * depths[:, None])
    shapes, rates = np.full((8, 3), 100.0), b + seen @ V
    for _ in range(3000):
        G = np.exp(digamma(shapes)) / rates
        shapes = a + G * ((counts / (G @ H.T)) @ H)
    np.testing.assert_allclose(model.transform(rows), shapes / rates, rtol=1e-3)
    cells = counts * np.log(G @ H.T) - (shapes / rates) @ V.T - gammaln(counts + 1)
    divergence = (shapes - a) * digamma(shapes) - gammaln(shapes) + gammaln(a)
    divergence += a * np.log(rates / b) + shapes * (b / rates - 1)
    assert model.score(rows) == pytest.approx(
        (cells[seen].sum() - divergence.sum()) / seen.sum(), rel=1e-7
    )


def test_a_given_dispersion_gives_the_negative_binomial_estimate():
    counts, _ = planted_counts(30, 400, 1, 0.5, level=2000)
    known = np.random.default_rng(0).uniform(1, 2, (1, 400))
    scores = fit(counts, 1, known_components=known, dispersion=0.5, tol=1e-10).scores_
    # With large counts it tends to the mean of the ratios, and not Poisson's ratio of the means.
    np.testing.assert_allclose(scores[:, 0], (counts / known).mean(axis=1), rtol=2e-3)
    assert relative_error(scores[:, 0], counts.sum(axis=1) / known.sum()) > 2e-3


@pytest.mark.parametrize("level", [0.3, 20, 3000, 1e7])
@pytest.mark.parametrize("dispersion", [0, 0.05, 2])
def test_intervals_are_the_quantiles_of_the_predictive_law(level, dispersion):
    model = fit(planted_counts(20, 15, 1, dispersion, level)[0], 1, dispersion=dispersion)
    mean, deviation = model.reconstruct(return_std=True)
    spread = dispersion + (1 + dispersion) * (deviation / mean) ** 2
    law = stats.nbinom(1 / spread, 1 / (1 + spread * mean))
    slack = 0.006 if dispersion > 1 else 0.001  # of the saddlepoint approximation
    for found, share in zip(model.predict_interval(level=0.9), (0.05, 0.95), strict=True):
        np.testing.assert_array_equal(found, found.round())
        assert (law.cdf(found) > share - slack).all()
        assert (law.cdf(found - 1) < share + slack).all()


def test_a_large_fit_in_floats_agrees_with_new_rows_in_doubles():
    counts, means = planted_counts(2500, 300, 4, 0.2, level=2)
    model = fit(sparse.csr_array(counts), 4, n_jobs=2)
    assert np.count_nonzero(counts) > 2e5
    assert relative_error(model.transform(counts[:50]), model.scores_[:50]) < 0.02
    assert relative_error(model.reconstruct(), means) < 0.15
    assert model.dispersion_ == pytest.approx(0.2, rel=0.15)


def test_a_huge_sparse_matrix_costs_only_its_stored_cells():
    rng = np.random.default_rng(0)
    places = rng.integers(100_000, size=30_000), rng.zipf(1.3, 30_000) % 100_000
    huge = sparse.csr_array((1.0 + rng.poisson(2, 30_000), places), (100_000, 100_000))
    model = fit(huge, 2, max_iter=3)  # a visit to each zero would take minutes
    assert np.isfinite(model.scores_).all()
    assert model.dispersion_ > 0


def test_wild_counts_are_flagged_and_their_neighbours_are_not():
    model, spoiled = fit(X), X.copy()
    deep = np.unravel_index(MEANS.argmax(), X.shape)
    spoiled[3, 4] += 5000
    spoiled[9, 1] += 40 + 10 * MEANS[9, 1]
    assert set(map(tuple, np.argwhere(model.outlier_probability(spoiled) > 0.5))) == {
        (3, 4),
        (9, 1),
    }
    spoiled[deep] = 0
    assert model.outlier_probability(spoiled)[deep] > 0.99


def catalogue_and_cohort():
    rng = np.random.default_rng(0)
    catalogue = rng.dirichlet(np.full(60, 0.8), 40)
    exposures = np.zeros((50, 40))
    exposures[:, :4] = rng.gamma(1, 200, (50, 4)) * (rng.random((50, 4)) < 0.8)
    return catalogue, exposures, rng.poisson(exposures @ catalogue)


def test_a_refit_gives_absent_components_no_counts():
    catalogue, exposures, counts = catalogue_and_cohort()
    known = pd.DataFrame(7 * catalogue, [f"S{k}" for k in range(40)], [f"m{j}" for j in range(60)])
    frame = pd.DataFrame(counts, columns=known.columns)
    model = fit(frame, 40, known_components=known.iloc[:, ::-1])
    np.testing.assert_array_equal(model.components_, known)
    assert model.component_names_ == list(known.index)
    assert not model.components_std_.any()
    told = fit(counts, 4, known_components=catalogue[:4]).scores_
    for scores in model.scores_, model.transform(frame):
        assert 7 * scores[:, 4:].sum() < 0.005 * counts.sum()
        assert abs(7 * scores - exposures).sum() < 1.1 * abs(told - exposures[:, :4]).sum()


@pytest.mark.parametrize("n_known", [3, 4])
def test_an_automatic_rank_adds_only_what_the_known_components_lack(n_known):
    catalogue, _, counts = catalogue_and_cohort()
    model = fit(counts, known_components=catalogue[:n_known])
    assert model.n_components_ == 4
    assert np.corrcoef(model.components_[3], catalogue[3])[0, 1] > 0.95


@pytest.mark.parametrize("dispersion", [0, 0.3])
def test_sparse_forms_equal_the_dense_one(dispersion):
    holed = with_missing(planted_counts(level=2, dispersion=dispersion)[0], 0.02)
    expected, seen = outputs(fit(holed), holed), np.nonzero(~np.isnan(holed))
    assert_same(outputs(fit(sparse.csr_array(holed)), holed), expected, 1e-8)
    stored = sparse.csr_array((holed[seen], seen), holed.shape)
    assert_same(outputs(fit(stored, unstored="missing"), holed), expected, 1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_negative_cell_is_an_error_with_its_place(form):
    bad = X.copy()
    bad[7, 2] = bad[20, 1] = -3
    for method in CountNMF().fit, fit(X).transform, fit(X).score:
        with pytest.raises(ValueError, match=r"2 negative cell.* -3 at row 7, column 2"):
            method(form(bad))


@pytest.mark.parametrize(
    ("values", "parameters", "message"),
    [
        (X * 1e30, {}, "too large for a count"),
        (np.where(X > 20, np.inf, X), {}, "infinity"),
        (X * np.nan, {}, "Every cell of X is missing"),
        (X, {"dispersion": -1}, "dispersion is -1"),
        (X, {"dispersion": "poisson"}, "dispersion is 'poisson'"),
        (X, {"n_components": 31}, "room for at most 30"),
        (X, {"known_components": -X[:1]}, "cannot be negative"),
        (X, {"known_components": X[:3], "n_components": 2}, "3 known components"),
    ],
)
def test_bad_input_is_refused(values, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(values, **parameters)


def test_fractions_are_accepted_with_a_warning_only_if_they_look_transformed(recwarn):
    assert fit(X * 1.01).n_components_ == 3
    assert not recwarn
    with pytest.warns(BayesMFWarning, match="look logged"):
        fit(np.log1p(X))
    with pytest.warns(BayesMFWarning, match="same total"):
        fit(1e4 * X / X.sum(axis=1, keepdims=True))


def emptied(value):
    values = X.copy()
    values[4] = values[:, 2] = value
    return values


@pytest.mark.parametrize("rank", ["auto", 0, 1])
@pytest.mark.parametrize(
    "values",
    [
        X[:1],
        X[:, :1],
        X[:1, :1],
        0 * X,
        0 * X + 3,
        emptied(0),
        emptied(np.nan),
        np.eye(6),
        X * 1e-200,
    ],
    ids=["row", "column", "cell", "zeros", "constant", "empty", "missing", "diagonal", "tiny"],
)
def test_degenerate_matrices_give_finite_results(values, rank):
    assert_finite(fit(values, rank), values)


def test_a_missing_row_gets_a_wide_interval():
    lower, upper = fit(emptied(np.nan)).predict_interval()
    assert ((lower <= X) & (upper >= X))[4].mean() > 0.8
    assert (upper - lower)[4].mean() > 2 * (upper - lower).mean()


@pytest.mark.parametrize("dispersion", [0, 0.1])
def test_counts_up_to_two_to_the_53_work(dispersion):
    rng = np.random.default_rng(0)
    means = MEANS * rng.gamma(10, 0.1, X.shape) if dispersion else MEANS
    counts = rng.poisson(means * (2.0**53 / means.max())).astype(float)
    model = fit(counts)
    assert_finite(model, counts)
    assert model.n_components_ == 3
    assert model.dispersion_ == pytest.approx(dispersion, rel=0.3, abs=1e-3)
    lower, upper = model.predict_interval()
    assert ((lower <= counts) & (counts <= upper)).mean() > 0.9
