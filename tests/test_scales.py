"""Noise scales for columns and rows: the choice among them, and all that must carry them."""

import pickle

import numpy as np
import pytest
from estimators import assert_same, no_stray_warnings, outputs, rms, with_missing
from matrices import NOISE, covered, fit, signal, with_outliers
from scale import assert_same_fit, at_iteration, chunked

import bayesmf
from bayesmf import BayesianNMF, RobustMF
from bayesmf._sources import disk

pytestmark = no_stray_warnings
ROWS, COLUMNS, RANK = 200, 60, 3
SIDES = {"neither": (0, 0), "columns": (0, 1), "rows": (1, 0), "both": (1, 1)}
each_side = pytest.mark.parametrize("sides", SIDES)


def uneven(sides, rows=ROWS):
    """Return (X, truth, each cell's deviation)."""
    rng, (of_rows, of_columns) = np.random.default_rng(1), SIDES[sides]
    noise = NOISE * rng.lognormal(0, 0.8 * of_rows, (rows, 1))
    noise = noise * rng.lognormal(0, 0.8 * of_columns, COLUMNS)
    return *signal(rows, COLUMNS, RANK, noise)[:2], noise


def sides_of(model):
    return tuple(
        int(np.any(s != 1)) for s in (model.noise_.sample_scales, model.noise_.feature_scales)
    )


@each_side
@pytest.mark.parametrize("outliers", [0, 0.05])
def test_the_sides_that_differ_get_scales_whatever_the_seed(sides, outliers):
    X = with_missing(with_outliers(uneven(sides)[0], np.random.default_rng(2), outliers))
    models = [fit(X, random_state=seed) for seed in range(3)]
    assert [sides_of(model) for model in models] == [SIDES[sides]] * 3
    assert [model.n_components_ for model in models] == [RANK] * 3
    assert [model.noise_.family != "gaussian" for model in models] == [outliers > 0] * 3
    assert rms(models[0].reconstruct() - models[2].reconstruct()) < 0.1 * NOISE


@each_side
def test_the_scales_are_the_planted_ones_and_the_noise_is_a_typical_cells(sides):
    X, _, planted = uneven(sides)
    noise = fit(X).noise_
    learned = noise.std * np.outer(noise.sample_scales, noise.feature_scales)
    assert rms(np.log(learned / planted)) < 0.2
    assert noise.std == pytest.approx(np.exp(np.log(planted).mean()), rel=0.1)


def test_nmf_chooses_its_scales_except_for_point_estimates():
    X, truth, _ = uneven("both")
    X += np.abs(truth[:, :RANK]) @ np.abs(truth[:RANK]) - truth
    assert sides_of(BayesianNMF(inference="map", random_state=0).fit(X)) == (0, 0)
    assert sides_of(BayesianNMF(random_state=0).fit(X)) == (1, 1)


@each_side
@pytest.mark.parametrize("center", [None, "features", "both"])
@pytest.mark.parametrize("n_components", ["auto", 7])
def test_the_attributes_multiply_out_to_the_reconstruction(sides, center, n_components):
    X = with_missing(uneven(sides, 80)[0] + 2)
    if SIDES[sides][1]:
        X *= np.logspace(-1, 2, COLUMNS)
    model = fit(X, n_components, center=center, noise="gaussian")
    assert n_components in ("auto", len(model.components_))
    product = model.scores_ @ model.components_ + model.feature_offsets_
    np.testing.assert_allclose(model.inverse_transform(model.scores_), product, atol=1e-9)
    product += model.sample_offsets_[:, None]
    np.testing.assert_allclose(model.reconstruct(), product, atol=1e-9)


@pytest.fixture(scope="module")
def spoiled():
    """A model with both scales, its training rows, and (X, truth, deviations) of new rows."""
    X, truth, noise = uneven("both", 6 * ROWS)
    training = with_missing(with_outliers(X[:ROWS], np.random.default_rng(2), 0.02, 30))
    model = fit(training)
    assert sides_of(model) == (1, 1)
    return model, training, (X[ROWS:], truth[ROWS:], noise[ROWS:])


def quiet_and_loud_rows(noise):
    return np.array_split(np.argsort(noise[:, 0]), 4)[::3]


def test_a_new_rows_deviations_follow_its_own_noise(spoiled):
    model, _, (X, truth, noise) = spoiled
    mean, std = model.reconstruct(X, return_std=True)
    for rows in quiet_and_loud_rows(noise):
        assert 0.7 < rms(((mean - truth) / std)[rows]) < 1.4
    assert np.corrcoef(np.log(model.transform(X, True)[1][:, 0]), np.log(noise[:, 0]))[0, 1] > 0.9


def test_intervals_hold_in_quiet_and_in_loud_rows(spoiled):
    model, _, (X, _, noise) = spoiled
    holed = with_missing(X, 0.3)
    inside = covered(model.predict_interval(holed, level=0.8), X)
    for rows in quiet_and_loud_rows(noise):
        # The scales' prior draws the quietest rows up, so their intervals err on the wide side.
        assert 0.75 < inside[rows][np.isnan(holed[rows])].mean() < 0.9


def test_an_outlier_is_judged_by_its_rows_noise(spoiled):
    model, _, (X, _, noise) = spoiled
    quiet, loud = quiet_and_loud_rows(noise)
    assert np.mean(model.outlier_probability(X)[loud] > 0.5) < 0.01
    X = X.copy()
    X[quiet, 7] += 15 * noise[quiet, 7]
    assert np.mean(model.outlier_probability(X)[quiet, 7] > 0.5) > 0.9


def test_the_training_rows_transform_to_their_own_scores(spoiled):
    model, X, _ = spoiled
    scores, std = model.transform(X, return_std=True)
    assert rms((scores - model.scores_) / model.scores_std_) < 0.3
    assert rms(np.log(std / model.scores_std_)) < 0.1


def test_a_saved_or_pickled_model_keeps_them(spoiled, tmp_path):
    model, _, (X, _, _) = spoiled
    model.save(tmp_path / "model")
    for again in bayesmf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_same(outputs(again, X), outputs(model, X))
        np.testing.assert_array_equal(again.predict_interval(), model.predict_interval())


@pytest.mark.parametrize("source", ["disk", "dask", "checkpoint"])
def test_blocks_and_checkpoints_keep_them(spoiled, source, tmp_path, monkeypatch):
    expected, X, _ = spoiled
    model, blocks = RobustMF(random_state=0), chunked(X, (70, 1, 129))
    if source == "disk":
        monkeypatch.setattr(disk, "_CELLS_IN_BLOCK", 45 * COLUMNS)
        np.save(tmp_path / "X.npy", X)
        blocks = np.load(tmp_path / "X.npy", mmap_mode="r")
    if source == "checkpoint":
        model.set_params(checkpoint=tmp_path / "fit").fit(X, callback=at_iteration(3, lambda: True))
    assert_same_fit(model.fit(blocks), expected)
    np.testing.assert_allclose(model.noise_.sample_scales, expected.noise_.sample_scales, 1e-6)
    np.testing.assert_allclose(model.predict_interval(), expected.predict_interval(), atol=1e-5)
    found = model.predict_interval(blocks)
    np.testing.assert_allclose(found, expected.predict_interval(X), atol=1e-3)
    model.save(tmp_path / "model")
    again = bayesmf.load(tmp_path / "model")
    np.testing.assert_array_equal(again.noise_.sample_scales, model.noise_.sample_scales)


@pytest.mark.parametrize("shape", [(3000, 40), (300, 200)], ids=str)
def test_rows_whose_noise_differs_a_thousandfold_have_no_outliers(shape):
    _, truth, rng = signal(*shape, 5)
    X = truth + 0.1 * 10 ** rng.uniform(-1.5, 1.5, (shape[0], 1)) * rng.normal(size=shape)
    model = fit(X)
    fitted, deviations = model.reconstruct(return_std=True)
    assert np.mean(model.outlier_probability(X) > 0.5) < 0.002
    assert np.mean(abs(fitted - truth) < 1.96 * deviations) > 0.92
