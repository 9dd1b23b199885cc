"""What BayesianImputer fills in, and how sure it is."""

import numpy as np
import pytest
from imputation import coverage, curved, error, gaussian, holed, imputer
from sklearn.impute import KNNImputer

from bayesmf import RobustMF
from bayesmf.datasets import make_low_rank

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TRUTH = curved()
X = holed(TRUTH)
HOLES = np.isnan(X)


@pytest.fixture(scope="module")
def model():
    return imputer().fit(X)


def test_a_curved_table_is_filled_better_than_by_neighbours_or_factors(model):
    units = np.nanstd(X, axis=0)
    by_neighbours = units * KNNImputer(n_neighbors=4, weights="distance").fit_transform(X / units)
    by_factors = RobustMF(noise="gaussian", random_state=0).fit(X).impute(X)
    ours = error(model.transform(X), TRUTH, HOLES)
    assert ours < 0.8 * error(by_neighbours, TRUTH, HOLES)
    assert ours < 0.5 * error(by_factors, TRUTH, HOLES)


def test_new_rows_are_filled_as_well_as_the_fit_foretold(model):
    truth = curved(2000, seed=5)
    new = holed(truth, seed=6)
    found = error(model.transform(new), truth, np.isnan(new))
    assert found < 0.25
    foretold = np.sqrt(np.mean((model.held_out_error_ / TRUTH.std(axis=0)) ** 2))
    assert 0.7 < foretold / found < 2  # a held-out cell's row has more holes than a real one's
    np.testing.assert_allclose(model.held_out_error_of_mean_, TRUTH.std(axis=0), rtol=0.35)
    for level, slack in (0.5, 0.07), (0.95, 0.03):
        interval = model.predict_interval(new, level)
        assert abs(coverage(interval, truth, np.isnan(new)) - level) < slack


def test_gaussian_rows_get_their_exact_conditional_distribution():
    truth, covariance = gaussian(3000)
    model = imputer().fit(holed(truth))
    rows = truth[:200].copy()
    rows[:, :2] = np.nan
    slopes = np.linalg.solve(covariance[2:, 2:], covariance[2:, :2])
    spread = covariance[:2, :2] - covariance[:2, 2:] @ slopes
    assert np.std(model.transform(rows)[:, :2] - rows[:, 2:] @ slopes) < 0.06
    lower, upper = model.predict_interval(rows)
    assert np.mean((upper - lower)[:, :2]) == pytest.approx(3.92 * spread[0, 0] ** 0.5, rel=0.1)
    errors = model.sample(rows, 40)[:, :, :2] - model.transform(rows)[:, :2]
    np.testing.assert_allclose(np.cov(errors.reshape(-1, 2).T), spread, atol=0.06)


def test_intervals_follow_the_local_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 1500)
    table = np.column_stack([x, x + rng.normal(0, np.where(x < 0.5, 0.02, 0.3))])
    lower, upper = imputer().fit(table).predict_interval([[0.2, np.nan], [0.8, np.nan]])
    quiet, loud = (upper - lower)[:, 1]
    assert quiet < 0.2 < 0.9 < loud < 1.5


@pytest.mark.parametrize("noise", ["gaussian", "outliers", "student_t"])
def test_a_linear_table_loses_nothing_to_the_factorization(noise):
    problem = make_low_rank(300, 30, 3, noise=noise, missing=0.2, random_state=3)
    holes = np.isnan(problem.X)
    theirs = RobustMF(random_state=0).fit(problem.X).impute(problem.X)
    ours = imputer().fit_transform(problem.X)
    assert error(ours, problem.truth, holes) < 1.05 * error(theirs, problem.truth, holes)


def test_a_wide_table_is_modelled_in_groups_of_related_columns():
    truth = np.hstack([curved(400, seed) for seed in range(12)])
    truth = np.random.default_rng(0).permutation(truth, axis=1)
    table = holed(truth, 0.1)
    by_factors = RobustMF(noise="gaussian", tol=1e-3, random_state=0).fit(table).impute(table)
    holes = np.isnan(table)
    assert error(imputer().fit_transform(table), truth, holes) < error(by_factors, truth, holes)


@pytest.mark.parametrize("size", [30, 1e9])
def test_wild_cells_spread_neither_to_their_rows_nor_to_others(model, size):
    rng = np.random.default_rng(2)
    wild = ~HOLES & (rng.random(X.shape) < 0.005)
    spoiled = X + wild * rng.choice([-size, size], X.shape) * TRUTH.std(axis=0)
    filled = imputer().fit_transform(spoiled)
    np.testing.assert_array_equal(filled[wild], spoiled[wild])
    without = np.where(wild, np.nan, X)
    beside = wild.any(axis=1, keepdims=True)
    clean = imputer().fit_transform(without)
    assert error(filled, TRUTH, HOLES & ~beside) < 1.15 * error(clean, TRUTH, HOLES & ~beside)
    assert error(filled, TRUTH, HOLES & beside) < 0.7
    np.testing.assert_allclose(model.transform(spoiled)[HOLES], model.transform(without)[HOLES])


def test_pooled_draws_give_a_slope_its_true_uncertainty():
    """With half of y missing at random, all that is known of the slope is in the complete rows."""
    pooled, of_complete_rows = [], []
    for seed in range(8):
        table = gaussian(400, 2, 0.6, seed)[0]
        table[::2, 1] = np.nan
        fits = [np.polyfit(*d.T, 1, cov=True) for d in imputer().fit(table).sample(table, 50)]
        slopes, variances = np.array([(slope[0], cov[0, 0]) for slope, cov in fits]).T
        pooled.append(variances.mean() + 1.02 * slopes.var(ddof=1))
        of_complete_rows.append(np.polyfit(*table[1::2].T, 1, cov=True)[1][0, 0])
    assert np.mean(pooled) / np.mean(of_complete_rows) == pytest.approx(1, abs=0.17)


def test_draws_keep_the_relations_that_a_low_rank_fit_drops():
    losses = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        Z = rng.normal(size=(300, 4)) + rng.normal(size=(300, 1))
        truth = np.column_stack([Z, Z @ [1, 0.5, -0.5, 0] + 1.4 * rng.normal(size=300)])
        table = holed(truth, 0.3)
        tables = [truth, *imputer().fit(table).sample(table, 10)]
        slopes = [np.linalg.lstsq(t[:, :4], t[:, 4], rcond=None)[0][0] for t in tables]
        losses.append(slopes[0] - np.mean(slopes[1:]))
    assert abs(np.mean(losses)) < 0.07


def test_fills_respect_what_a_column_plainly_is():
    z = gaussian(500, 6)[0]
    share = 1 / (1 + np.exp(-3 * z[:, 2]))
    columns = [np.maximum(z[:, 0], 0), 5 + 2 * (z[:, 1] > 0), share, np.minimum(z[:, 3], 0.5)]
    table = holed(np.column_stack([*columns, np.round(np.exp(z[:, 4])), z[:, 5]]), 0.3)
    model = imputer().fit(table)
    extreme = np.full((2, 6), np.nan)
    extreme[:, 5] = -4, 4
    rows = np.vstack([table, extreme])
    draws = model.sample(rows, 3)
    for result in model.transform(rows), *model.predict_interval(rows), *draws:
        assert result[:, [0, 2, 4]].min() >= 0
        assert set(result[:, 1]) == {5, 7}
        assert result[:, 2].max() <= 1
        assert result[:, 3].max() <= 0.5
    np.testing.assert_array_equal(draws[..., 4], draws[..., 4].round())


def test_an_empty_row_gets_the_typical_row_and_a_wide_interval(model):
    row = np.full((1, 8), np.nan)
    units = TRUTH.std(axis=0)
    assert np.all(abs(model.transform(row) - TRUTH.mean(axis=0)) < 0.3 * units)
    lower, upper = model.predict_interval(row)
    assert np.all(((lower <= TRUTH) & (upper >= TRUTH)).mean(axis=0) > 0.9)


def test_constant_and_duplicate_columns():
    truth = np.column_stack([TRUTH, TRUTH[:, 3], np.full(len(TRUTH), 7.5), np.zeros(len(TRUTH))])
    table = holed(truth)
    filled = imputer().fit_transform(table)
    np.testing.assert_array_equal(filled[:, 9:], truth[:, 9:])
    copied = np.isnan(table[:, 8]) & ~np.isnan(table[:, 3])
    assert np.std((filled - truth)[copied, 8]) < 0.05 * truth[:, 8].std()


def test_one_column_gets_its_mean_and_its_spread():
    truth = 10 + 2 * gaussian(500, 1)[0]
    column = holed(truth)
    holes, model = np.isnan(column), imputer().fit(column)
    np.testing.assert_allclose(model.transform(column)[holes], np.nanmean(column), atol=0.2)
    assert 0.9 < coverage(model.predict_interval(column), truth, holes) < 0.99
    assert model.sample(column, 1)[0][holes].std() == pytest.approx(2, rel=0.2)


def test_nine_cells_in_ten_missing():
    truth = gaussian(600, 16, 0.8)[0]
    table = holed(truth, 0.9)
    holes, model = np.isnan(table), imputer().fit(table)
    assert error(model.transform(table), truth, holes) < 0.75
    assert 0.92 < coverage(model.predict_interval(table), truth, holes) < 0.98


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (2, 2), (3, 40), (7, 3)])
def test_tiny_tables_give_finite_results(shape):
    model = imputer().fit(np.random.default_rng(0).normal(size=shape))
    rows = holed(np.ones((6, shape[1])), 0.6)
    lower, upper = model.predict_interval(rows)
    assert np.all((lower <= model.transform(rows)) & (model.transform(rows) <= upper))
    assert np.isfinite([lower, upper, *model.sample(rows, 2)]).all()


@pytest.mark.parametrize("factor", [1e-150, 1e150])
def test_the_unit_does_not_matter(model, factor):
    scaled = imputer().fit_transform(factor * X) / factor
    assert error(scaled, model.transform(X), HOLES) < 0.01


def test_a_rare_column_of_a_long_table_is_learned():
    rng = np.random.default_rng(0)
    x = rng.normal(size=150_000)
    table = np.column_stack([x, np.full(len(x), np.nan)])
    rare = rng.choice(len(x), 12, replace=False)
    table[rare, 1] = 3 * x[rare] + 50
    assert imputer().fit(table).transform([[0.5, np.nan]])[0, 1] == pytest.approx(51.5, abs=0.5)


@pytest.mark.parametrize("side", [-1, 1])
def test_censored_cells_are_filled_beyond_their_limit(side):
    truth = gaussian(800)[0]
    limit, beyond = side * 0.7, side * truth >= 0.7
    table = np.where(beyond, limit, truth)
    model = imputer(detection_limits=(limit, None)[::-side]).fit(table)
    filled, interval = model.transform(table), model.predict_interval(table)
    np.testing.assert_array_equal(filled[~beyond], truth[~beyond])
    for result in filled, *interval, *model.sample(table, 2):
        assert np.all(side * result[beyond] >= 0.7)
    assert abs(np.mean((filled - truth)[beyond])) < 0.1
    assert error(filled, truth, beyond) < 0.6 * error(table, truth, beyond)
    assert 0.88 < coverage(interval, truth, beyond) < 0.99
    np.testing.assert_array_equal(imputer().fit_transform(table, censored=side * beyond), filled)


def test_cells_that_are_missing_because_they_are_low():
    truth = 20 + gaussian(800, 6, 0.5)[0]
    holes = truth + np.random.default_rng(1).normal(0, 0.3, truth.shape) < 19.2
    table = np.where(holes, np.nan, truth)
    model = imputer(missingness="low").fit(table)
    filled = model.transform(table)
    assert error(filled, truth, holes) < 0.5 * error(imputer().fit_transform(table), truth, holes)
    assert abs(np.mean((filled - truth)[holes])) < 0.15
    assert 0.88 < coverage(model.predict_interval(table), truth, holes) < 0.99


def test_a_column_that_is_nearly_all_lost_is_filled_near_its_threshold():
    rng = np.random.default_rng(0)
    truth = np.linspace(19, 25, 120) + rng.normal(0, 0.4, (20, 120))
    table = np.where(truth + rng.normal(0, 0.2, truth.shape) < 20, np.nan, truth)
    seen = np.isfinite(table).sum(axis=0)
    truth, table, seen = truth[:, seen > 0], table[:, seen > 0], seen[seen > 0]
    assert (seen == 1).any()
    assert abs(imputer(missingness="low").fit_transform(table) - truth)[:, seen < 3].max() < 2
