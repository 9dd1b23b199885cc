"""What the user knows of the data makes a fit better, however it is spread."""

import numpy as np
import pandas as pd
import pytest
from estimators import no_stray_warnings, rms
from matrices import covered, fit, signal

from bayesmf import BayesianNMF, RobustMF

pytestmark = no_stray_warnings


def fit_with(X, covariates, **parameters):
    return RobustMF(random_state=0, **parameters).fit(X, covariates=covariates)


def test_a_column_that_one_batch_lacks_has_its_level_in_the_others():
    X, truth, rng = signal(45, 60, 2)
    batch = np.arange(45) % 3
    shifts = rng.normal(20, 5, 60) + rng.normal(0, 0.3, (3, 60))
    hidden = batch[:, None] == np.arange(60) // 6
    design = pd.DataFrame({"batch": list("abc") * 15})
    model = fit_with(np.where(hidden, np.nan, X + shifts[batch]), design)
    assert model.covariate_names_ == ["batch=a", "batch=b", "batch=c"]
    assert not model.feature_offsets_.any()
    assert rms((model.reconstruct() - truth - shifts[batch])[hidden]) < 0.6


def test_the_origin_of_a_covariate_does_not_matter():
    X, _, rng = signal(150, 20, 2)
    day = rng.integers(0, 30, 150)
    X += np.outer(day, rng.normal(0, 0.1, 20))
    near, far = (fit_with(X, day + origin, center="features") for origin in (0, 2.46e6))
    np.testing.assert_allclose(far.covariate_effects_, near.covariate_effects_, atol=1e-3)


def test_the_rank_survives_deviations_of_many_orders_of_magnitude():
    rng = np.random.default_rng(1)
    truth = rng.lognormal(0, 2, (250, 4)) @ rng.dirichlet(np.full(12, 0.2), 4)
    std = 0.01 * np.median(truth, axis=0) + 0.05 * truth
    model = BayesianNMF(random_state=0).fit(rng.normal(truth, std), std=std)
    assert model.n_components_ == 4
    assert rms((model.reconstruct() - truth) / std) < 1


def test_a_bright_row_does_not_move_the_other_rows_fractions():
    rng = np.random.default_rng(1)
    X = rng.normal(rng.dirichlet(np.ones(3), 200) @ rng.random((3, 30)), 0.01)
    usual, beside = (
        BayesianNMF(3, fractions=True, random_state=0).fit(rows).scores_[:200]
        for rows in (X, np.vstack([X, 30 * X[:1]]))
    )
    assert abs(np.sort(usual) - np.sort(beside)).mean() < 0.01


@pytest.mark.filterwarnings("ignore:The observed cells")
def test_cells_between_unconnected_panels_get_wide_intervals():
    X, _, _ = signal(160, 30, 3)
    hidden = (np.arange(160) < 80)[:, None] == (np.arange(30) < 15)
    panels = np.where(hidden, np.nan, X)
    assert covered(fit(panels).predict_interval(panels), X)[hidden].mean() > 0.9


def test_concentrations_below_a_limit_are_filled_between_zero_and_it():
    X = np.exp(signal(150, 10, 2, noise=0.3)[0] / 2)
    limits = np.quantile(X, 0.3, axis=0)
    given, below = np.maximum(X, limits), limits > X
    filled = fit(given, detection_limits=(limits, None)).impute(given)
    assert np.all((filled[below] > 0) & (filled[below] < given[below]))
    assert rms(filled - X) < rms(given - X)
