"""What each public method and attribute promises."""

import pickle

import numpy as np
import pytest
from estimators import (
    FAMILIES,
    NOISE,
    assert_same,
    each_batch_estimator,
    each_continuous_variant,
    each_estimator,
    make,
    no_stray_warnings,
    outputs,
    planted,
    rms,
    run_python,
    variants_but,
    with_missing,
)
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import bayesmf
from bayesmf import RobustMF
from bayesmf._sources import memory
from bayesmf.datasets import make_low_rank

pytestmark = no_stray_warnings
X, TRUTH = planted()
INCOMPLETE = with_missing(X)
each_batch_variant = variants_but("stream", "stream-posterior")


@each_continuous_variant
def test_attributes_describe_the_fit(name):
    model = make(name).fit(INCOMPLETE)
    assert (model.n_samples_seen_, model.n_features_in_) == X.shape
    assert model.n_missing_ == np.isnan(INCOMPLETE).sum()
    assert model.components_.shape == model.components_std_.shape == (model.n_components_, 12)
    assert model.converged_ is True
    assert model.n_iter_ == len(model.lower_bounds_)
    assert model.lower_bound_ == model.lower_bounds_[-1]
    assert np.isfinite(model.lower_bounds_).all()
    shares = model.explained_variance_ratio_
    assert list(shares) == sorted(shares, reverse=True)
    assert 0.98 < shares.sum() < 1
    assert (model.components_.max(axis=1) == np.abs(model.components_).max(axis=1)).all()
    assert 0.6 * NOISE < model.noise_.std < 1.5 * NOISE
    assert rms(model.reconstruct(INCOMPLETE) - TRUTH) < NOISE


def test_explained_variance_is_that_of_the_singular_values():
    squares = np.linalg.svd(X, compute_uv=False) ** 2
    shares = make("robust-gaussian").fit(X).explained_variance_ratio_
    np.testing.assert_allclose(shares, squares[:3] / squares.sum(), rtol=0.02)


@variants_but("counts", "robust-centered", "nmf-fractions")
def test_fit_transform_gives_scores_that_span_the_planted_ones(name):
    scores = make(name).fit_transform(INCOMPLETE)
    assert rms(scores @ np.linalg.lstsq(scores, TRUTH, rcond=None)[0] - TRUTH) < NOISE


@variants_but("robust-centered", "nmf-fractions")
def test_inverse_transform_of_the_scores_is_the_reconstruction(name):
    model = make(name).fit(INCOMPLETE)
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), model.reconstruct(X))
    with pytest.raises(ValueError, match="12 columns"):
        model.inverse_transform(X)


@each_batch_variant
def test_the_reconstruction_is_made_of_the_attributes(name):
    model = make(name).fit(INCOMPLETE)
    offsets = np.reshape(getattr(model, "sample_offsets_", 0), (-1, 1))
    cells = model.scores_ @ model.components_ + offsets + getattr(model, "feature_offsets_", 0)
    cells *= np.reshape(getattr(model, "brightness_", 1), (-1, 1))
    np.testing.assert_allclose(model.reconstruct(), cells, atol=1e-12)


def test_the_deviation_of_a_cell_follows_from_those_of_independent_factors():
    model = make("nmf").fit(INCOMPLETE)
    rows, columns = model.scores_**2, model.components_**2
    # `components_std_` has the rotations too, which leave every cell as it is.
    record = model._fitted.model
    variances = record["variance_scale"] * record["components.covariance"].T
    assert np.all(model.components_std_**2 >= variances * (1 - 1e-9))
    second = (rows + model.scores_std_**2) @ (columns + variances)
    np.testing.assert_allclose(model.reconstruct(return_std=True)[1] ** 2, second - rows @ columns)


@each_batch_variant
def test_predict_entries_picks_cells_of_the_reconstruction(name):
    model = make(name).fit(INCOMPLETE)
    mean, std = model.reconstruct(return_std=True)
    for cells in ([0, 39, -1, 0], [11, 0, -12, 11]), ([[1], [2]], [3, 4, 5]), (7, 2), ([], []):
        index = tuple(np.array(part, int) for part in cells)
        assert np.shape(model.predict_entries(*cells)) == mean[index].shape
        np.testing.assert_allclose(model.predict_entries(*cells), mean[index])
        np.testing.assert_allclose(model.predict_entries(*cells, return_std=True)[1], std[index])


@each_batch_estimator
@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([40], [0], "outside the 40 x 12"),
        ([0], [-13], "outside the 40 x 12"),
        (np.array([2**64 - 1], np.uint64), [0], "outside the 40 x 12"),
        ([0.5], [0], "rows must be integer"),
        ([0], [True], "columns must be integer"),
        ([0, 1], [0, 1, 2], "shape"),
    ],
)
def test_predict_entries_refuses_what_is_no_cell(name, rows, columns, message):
    with pytest.raises(ValueError, match=message):
        make(name).fit(X).predict_entries(rows, columns)


@each_continuous_variant
def test_intervals_are_nested(name):
    model = make(name).fit(INCOMPLETE)
    (low, high), (lower, higher) = (model.predict_interval(X, level) for level in (0.5, 0.99))
    assert ((lower < low) & (low < high) & (high < higher)).all()


@each_estimator
@pytest.mark.parametrize("level", [0, 1, 95, np.nan, "0.9", None])
def test_a_bad_level_is_an_error(name, level):
    with pytest.raises(ValueError, match="level is"):
        make(name).fit(X).predict_interval(X, level)


@variants_but("counts", "robust-grid")
def test_score_is_a_mean_over_observed_cells_and_prefers_the_models_own_rows(name):
    model = make(name).fit(X)
    parts = X[:10], INCOMPLETE[10:]
    counts = [np.isfinite(part).sum() for part in parts]
    mean = np.average([model.score(part) for part in parts], weights=counts)
    assert model.score(np.vstack(parts)) == pytest.approx(mean, abs=1e-5)
    assert model.score(X) > model.score(X[:, np.random.default_rng(0).permutation(12)]) + 1


@pytest.mark.parametrize("family", FAMILIES)
def test_the_noise_is_a_density_with_the_stated_moments(family):
    skewed = make_low_rank(80, 50, 2, noise="exponential", random_state=0).X
    noise = RobustMF(2, noise=family, random_state=0).fit(skewed).noise_
    assert noise.family == family
    assert noise.weights.sum() == pytest.approx(1)
    assert len(noise.kinds) == len(noise.scales) == len(noise.asymmetries) == len(noise.weights)
    residuals, step = np.linspace(-60, 60, 120_001, retstep=True)
    mass = noise.pdf(residuals) * step
    mean = mass @ residuals
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    assert mean == pytest.approx(noise.weights @ noise.means, abs=1e-3)
    assert np.sqrt(mass @ (residuals - mean) ** 2) == pytest.approx(noise.std, rel=1e-3)
    assert family in repr(noise)


@each_estimator
def test_results_do_not_depend_on_how_the_rows_are_cut_into_runs(name, monkeypatch):
    model = make(name).fit(INCOMPLETE)
    expected = outputs(model, INCOMPLETE)
    monkeypatch.setattr(memory, "_CELLS_AT_ONCE", 13 * 12)
    assert_same(outputs(model, INCOMPLETE), expected, 1e-12)


@each_estimator
def test_changing_the_input_or_a_result_does_not_change_the_model(name):
    given = INCOMPLETE.copy()
    model = make(name).fit(given)
    expected = model.reconstruct(X)
    for array in [given, *outputs(model, given).values()]:
        array[...] = 0
    np.testing.assert_array_equal(model.reconstruct(X), expected)


@each_estimator
def test_an_unfitted_model_says_so(name, tmp_path):
    model = make(name)
    methods = "transform inverse_transform reconstruct impute outlier_probability score"
    calls = [(method, [X]) for method in [*methods.split(), "predict_interval"]]
    calls += [("reconstruct", []), ("save", [tmp_path / "model"]), ("get_feature_names_out", [])]
    for method, arguments in calls:
        with pytest.raises(NotFittedError):
            getattr(model, method)(*arguments)


@each_batch_estimator
@pytest.mark.parametrize("max_iter", [1, 2])
def test_running_out_of_iterations_warns(name, max_iter):
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model = make(name, max_iter=max_iter, tol=0).fit(INCOMPLETE)
    assert (model.n_iter_, model.converged_) == (max_iter, False)
    assert np.isfinite(model.lower_bound_)
    assert caught[0].filename == __file__


@each_batch_estimator
def test_more_starts_never_end_lower(name):
    assert (
        make(name, n_init=3).fit(INCOMPLETE).lower_bound_ >= make(name).fit(INCOMPLETE).lower_bound_
    )


def test_importing_the_package_loads_no_estimator():
    assert run_python("import sys, bayesmf; print('sklearn' in sys.modules)").strip() == "False"
    assert [name for name in dir(bayesmf) if not hasattr(bayesmf, name)] == []


@each_estimator
def test_small_calls_keep_nothing_that_changes_an_answer(name):
    X = planted()[0]
    model = make(name).fit(X)
    saved = pickle.dumps(model)
    batches = [X[:1], with_missing(X[:3]), X[:2].astype(np.float32), sparse.csr_array(X[:2]), X[:1]]
    batches.append(X[:2] + 1e3 * np.eye(2, X.shape[1]))
    for batch in batches:
        expected = pickle.loads(saved).transform(batch)
        np.testing.assert_array_equal(model.transform(batch), expected)
    assert len(pickle.dumps(model)) < 1.01 * len(saved)
