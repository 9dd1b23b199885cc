"""What a fit says of how it ended is true of the model that it returns."""

import numpy as np
import pytest
from estimators import no_stray_warnings, planted, with_missing
from scale import at_iteration

from bayesmf import BayesianNMF, IncrementalNMF, RobustMF, load

pytestmark = no_stray_warnings
X = with_missing(planted(60, 30)[0] + 0.1 * np.random.default_rng(1).standard_t(2, (60, 30)))
each_model = pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (RobustMF, {"noise": "gaussian", "scale": "global"}),
        (RobustMF, {"noise": "gaussian_mixture", "scale": "global"}),
        (RobustMF, {"noise": "asymmetric_laplace", "scale": "both", "center": "features"}),
        (BayesianNMF, {"noise": "gaussian_mixture"}),
    ],
)


def fit(estimator, options, callback=None, **more):
    return estimator(**options, **more, random_state=0).fit(X, callback=callback)


@each_model
def test_the_model_changes_when_its_bound_does_and_only_then(estimator, options):
    """An iteration that is taken back, or is part of a trial that fails, must leave no trace."""
    last = fit(estimator, options).n_iter_
    stops = sorted({*range(2, min(last, 8)), *range(max(last - 8, 2), last + 1)})
    models = {stop: fit(estimator, options, at_iteration(stop, lambda: True)) for stop in stops}
    for stop, model in models.items():
        assert model.lower_bound_ == model.lower_bounds_[-1] == model.lower_bounds_.max()
        if later := models.get(stop + 1):
            same = np.array_equal(later.reconstruct(), model.reconstruct())
            assert same == (later.lower_bound_ == model.lower_bound_)


@each_model
@pytest.mark.parametrize("iterations", [2, 5])
def test_max_iter_and_a_callback_return_the_state_with_the_reported_bound(
    estimator, options, iterations
):
    seen = []

    def note_and_stop(progress):
        seen.extend([progress.lower_bound] * (progress.stage == "fit"))
        return len(seen) == iterations

    stopped = fit(estimator, options, note_and_stop, tol=0)
    assert not (seen > stopped.lower_bounds_ + 1e-9).any()  # NaN as a trial begins
    cut = fit(estimator, options, max_iter=iterations, tol=0)
    assert cut.lower_bound_ == stopped.lower_bound_
    np.testing.assert_array_equal(cut.reconstruct(), stopped.reconstruct())
    for model in stopped, cut:
        assert (model.n_iter_, model.converged_) == (iterations, False)
        assert model.lower_bound_ == model.lower_bounds_.max()


@pytest.mark.parametrize("batches", [1, 6])
def test_a_stream_has_converged_only_if_its_fit_has(batches, tmp_path):
    rows = np.array_split(planted(300, 20)[0], batches)
    for options, expected in ({}, True), ({"max_iter": 1, "tol": 0}, False):
        model = IncrementalNMF(warm_up=100, random_state=0, **options)
        for batch in rows:
            model.partial_fit(batch)
        assert model.converged_ is expected
        model.save(tmp_path / "stream")
        assert load(tmp_path / "stream").converged_ is expected
