"""Each plot draws the model's own numbers on the axes that it is given."""

import numpy as np
import pandas as pd
import pytest
from command_line import planted
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError

import bayesmf
from bayesmf import plot
from bayesmf._results import residuals

DATA, TRUTH = planted()


@pytest.fixture(scope="module")
def model():
    return bayesmf.RobustMF(noise="gaussian_mixture", random_state=0).fit(DATA)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_convergence_has_a_point_for_each_iteration_that_a_callback_hears_of(ax):
    heard = []
    model = bayesmf.RobustMF(noise="gaussian", random_state=0).fit(DATA, callback=heard.append)
    iterations = [progress.iteration for progress in heard if progress.stage == "fit"]
    x, y = plot.convergence(model, ax=ax).lines[0].get_data()
    assert list(x) == iterations
    assert y[-1] == pytest.approx(heard[-1].lower_bound)


def test_variance_explained_is_that_of_the_planted_matrix(model, ax):
    squares = np.linalg.svd(TRUTH, compute_uv=False)[:2] ** 2
    heights = np.array([bar.get_height() for bar in plot.variance_explained(model, ax=ax).patches])
    assert_allclose(heights / heights.sum(), squares / squares.sum(), atol=0.002)
    assert_allclose(ax.lines[0].get_ydata(), [heights[0], heights.sum()])


def test_histogram_and_noise_are_densities_on_one_scale(model, ax):
    heights, edges, _ = plot.noise(model, DATA, ax=ax).patches[0].get_data()
    grid, density = ax.lines[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1, abs=0.02)
    assert density.sum() * (grid[1] - grid[0]) == pytest.approx(1, abs=0.05)


def test_component_shows_the_largest_weights_with_intervals(model, ax):
    plot.component(model, 1, top=3, ax=ax)
    shown = [DATA.columns.get_loc(label.get_text()) for label in ax.get_yticklabels()]
    assert set(shown) == set(np.argsort(np.abs(model.components_[1]))[-3:])
    assert_allclose([bar.get_width() for bar in ax.patches], model.components_[1, shown])
    lengths = [np.ptp(segment[:, 0]) for segment in ax.collections[0].get_segments()]
    assert_allclose(lengths, 2 * 1.96 * model.components_std_[1, shown])


def test_a_feature_in_large_units_does_not_lead_the_component(ax):
    def leaders(X):
        model = bayesmf.RobustMF(2, noise="gaussian", scale="features", random_state=0).fit(X)
        ax.clear()
        return [label.get_text() for label in plot.component(model, top=3, ax=ax).get_yticklabels()]

    X = DATA.drop(index="s7")
    assert leaders(X * np.logspace(0, 11, 12)) == leaders(X)


def test_component_as_an_image(model, ax):
    pixels = plot.component(model, image_shape=(3, 4), ax=ax).images[0].get_array()
    assert np.corrcoef(pixels.ravel(), model.components_[0])[0, 1] == pytest.approx(1)


def test_scores_by_group(model, ax):
    plot.scores(model, color=["b", "a", None, "a"] * 10, ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["a", "b", "(none)"]
    assert_allclose(ax.collections[1].get_offsets(), model.scores_[::4])


def test_scores_by_measurement(model, ax):
    plot.scores(model, color=np.arange(40.0), ax=ax)
    assert_allclose(ax.collections[0].get_array(), np.arange(40))


def test_outliers(model, ax):
    pixels = plot.outliers(model, DATA, ax=ax).images[0].get_array()
    assert_allclose(pixels.filled(np.nan), model.outlier_probability(DATA))


def test_outliers_of_a_large_matrix_are_averaged(model, ax, monkeypatch):
    monkeypatch.setattr(residuals, "_MAP_SHAPE", (10, 6))
    monkeypatch.setattr(residuals, "_BLOCK_CELLS", 90)
    tiles = model.outlier_probability(DATA).to_numpy().reshape(10, 4, 6, 2)
    pixels = plot.outliers(model, DATA, ax=ax).images[0].get_array()
    assert_allclose(pixels, np.nanmean(tiles, axis=(1, 3)))


@pytest.mark.filterwarnings("ignore::bayesmf.BayesMFWarning")
@pytest.mark.parametrize("name", ["RobustMF", "BayesianNMF", "IncrementalNMF"])
@pytest.mark.parametrize("kind", ["zeros", "sparse", "one component"])
def test_every_plot_renders_for_every_model(name, kind):
    X = {"zeros": np.zeros((9, 5)), "sparse": sparse.csr_array(TRUTH)}.get(kind, DATA)
    model = getattr(bayesmf, name)(1 if kind == "one component" else "auto", random_state=0).fit(X)
    figure = Figure()
    functions = set(plot.__all__) - {"image", "ranks", "stability"}  # which take no model
    functions -= {"views"}  # which these models lack
    functions -= {"shares"} if name == "RobustMF" else set()
    with_data = ("noise", "outlier_map", "outliers", "scores", "shares", "feature_r2")
    arguments = {"by_group": [np.arange(X.shape[0]) % 2, X], "series": [0, X]}
    for function, ax in zip(sorted(functions), figure.subplots(3, 4).flat, strict=False):
        data = [X] if function in with_data else arguments.get(function, [])
        assert getattr(plot, function)(model, *data, ax=ax) is ax
        assert ax.has_data() or ax.texts
    figure.draw_without_rendering()


def test_mistakes(model, ax):
    with pytest.raises(NotFittedError):
        plot.convergence(bayesmf.RobustMF(), ax=ax)
    with pytest.raises(ValueError, match="the model has 2"):
        plot.component(model, 2, ax=ax)
    with pytest.raises(ValueError, match="12 values"):
        plot.component(model, image_shape=(5, 5), ax=ax)
    with pytest.raises(ValueError, match="40 samples"):
        plot.scores(model, color=["a"], ax=ax)


@pytest.mark.parametrize(
    "kind", [bayesmf.RobustMF, bayesmf.BayesianNMF, bayesmf.CountNMF, bayesmf.IncrementalNMF]
)
def test_outlier_map_shows_the_diagnostics(kind, ax):
    X = pd.DataFrame(np.random.default_rng(0).poisson(20 * TRUTH), TRUTH.index).astype(float)
    model = kind(2, random_state=0).fit(X)
    X.loc["s3"] = X.loc["s3"].to_numpy()[::-1] * 5
    found = model.sample_diagnostics(X)
    points = plot.outlier_map(model, X, ax=ax).collections[0]
    assert_allclose(points.get_offsets(), found[["score_distance", "residual_distance"]])
    colors = points.get_facecolors()
    assert list((colors == colors[3]).all(axis=1)) == list(found["is_outlier"])
    assert "s3" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("level", [0.6, 0.95, 0.99])
def test_outlier_maps_limits_agree_with_the_p_values(level, ax):
    X = bayesmf.datasets.make_low_rank(2200, 20, 3, noise="gaussian", random_state=0).X
    model = bayesmf.RobustMF(3, random_state=0).fit(X[:200])
    found = model.sample_diagnostics(X[200:], level)
    vertical, horizontal = plot.outlier_map(model, X[200:], level=level, ax=ax).lines
    assert vertical.get_xdata()[0] == pytest.approx(stats.chi2.ppf(level, 3))
    total = found["score_distance"] + found["residual_distance"]
    assert list(total > horizontal.get_ydata()[0] + 3) == list(found["is_outlier"])


def test_a_model_without_scores_names_the_keyword(model, ax, tmp_path):
    model.save(tmp_path / "model.npz", keep_scores=False)
    with pytest.raises(ValueError, match="keep_scores"):
        plot.scores(bayesmf.load(tmp_path / "model.npz"), ax=ax)
