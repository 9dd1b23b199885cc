"""RobustMF against planted truth. Each threshold is a multiple of what the problem allows."""

import numpy as np
import pytest
from estimators import FAMILIES, no_stray_warnings, relative_error, rms, with_missing

from bayesmf import BayesMFWarning, RobustMF
from bayesmf.datasets import make_low_rank, make_picture, make_ratings

pytestmark = no_stray_warnings
ROWS, COLUMNS, RANK = 150, 80, 4


def problem(noise, missing=0.0, shape=(ROWS, COLUMNS), rank=RANK, **more):
    return make_low_rank(*shape, rank, noise=noise, missing=missing, random_state=0, **more)


def fit(X, **parameters):
    return RobustMF(random_state=0, **parameters).fit(X)


def least_squares_error(deviation, cells, shape=(ROWS, COLUMNS), rank=RANK):
    """Least squares keeps a share of the noise's variance: its parameters over the cells."""
    return deviation * np.sqrt(rank * (sum(shape) - rank) / cells)


@pytest.mark.parametrize("noise", ["gaussian", "outliers"])
@pytest.mark.parametrize("missing", [0, 0.4])
@pytest.mark.parametrize(("shape", "rank"), [((300, 50), 1), ((50, 300), 5), ((200, 150), 18)])
def test_the_rank_is_found(noise, missing, shape, rank):
    assert fit(problem(noise, missing, shape, rank).X).n_components_ == rank


@pytest.mark.parametrize("noise", ["gaussian", "outliers", "student_t", "exponential"])
def test_pure_noise_has_no_factor(noise):
    with pytest.warns(BayesMFWarning, match="rank 0"):
        assert fit(problem(noise, rank=0).X).n_components_ == 0


def test_a_weak_factor_is_kept_beside_a_far_stronger_one():
    planted = problem("gaussian")
    X = planted.X + 1000 * np.outer(planted.scores[:, 0], planted.components[0])
    assert fit(X).n_components_ == RANK


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize(
    ("noise", "deviation", "family"),
    [
        *(("gaussian", 0.25, family) for family in ["auto", *FAMILIES]),
        *(("outliers", 0.1, family) for family in ["auto", *FAMILIES[1:]]),
        *(("spikes", 0.25, family) for family in ["auto", *FAMILIES[1:]]),
        # The deviation of the Gaussian that tells as much: 1 / sqrt(Fisher information).
        *(("student_t", 0.25 * np.sqrt(1.5), family) for family in ["auto", *FAMILIES[1:]]),
        ("rounded", np.hypot(0.25, 12**-0.5), "auto"),
    ],
)
def test_the_error_is_near_that_of_least_squares_on_the_good_cells(
    noise, deviation, family, missing
):
    planted = problem(noise, missing)
    good = np.sum(~np.isnan(planted.X) & ~planted.outliers)
    error = rms(fit(planted.X, noise=family).reconstruct() - planted.truth)
    assert error < 1.5 * least_squares_error(deviation, good)


@pytest.mark.parametrize(
    ("noise", "family"),
    [("exponential", "asymmetric_laplace"), ("exponential", "auto"), ("rayleigh", "alamf")],
)
@pytest.mark.parametrize("side", [1, -1])
def test_a_skewed_family_finds_the_heavy_side_and_beats_a_gaussian(noise, family, side):
    planted = problem(noise)
    model, gaussian = fit(side * planted.X, noise=family), fit(side * planted.X, noise="gaussian")
    assert model.n_components_ == RANK
    assert side * (0.5 - model.noise_.weights @ model.noise_.asymmetries) > 0
    errors = [rms(m.reconstruct() - side * planted.truth) for m in (model, gaussian)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("offset", [0, 0.5])
def test_under_a_sharp_edge_only_a_real_constant_is_a_factor(offset):
    planted = make_low_rank(400, 400, 8, noise="exponential", missing=0.2, random_state=11)
    model = fit(planted.X + offset, noise="asymmetric_laplace")
    assert model.n_components_ == 8 + (offset > 0)
    # A constant factor lifts the fit clear of the blurred edge, by about a tenth of a deviation.
    bias = np.mean(model.reconstruct() - planted.truth) - offset
    assert abs(bias) < (0.15 if offset else 0.02)


@pytest.mark.parametrize(
    ("noise", "families"),
    [
        ("gaussian", FAMILIES[:1]),
        ("outliers", FAMILIES[1:]),
        ("student_t", FAMILIES[1:]),
        ("exponential", FAMILIES[2:]),
    ],
)
def test_the_automatic_choice_suits_the_noise_and_says_why(noise, families):
    chosen = fit(problem(noise).X).noise_
    assert chosen.family in families
    # Where the errors are Gaussian, nothing else is worth a fit.
    assert (len(chosen.candidates) >= 2) == (noise != "gaussian")
    assert chosen.family in [rival.family for rival in chosen.candidates if not rival.vetoed]
    for rival in chosen.candidates:
        assert rival.held_out_error > 0
        assert np.isfinite(rival.lower_bound)


def test_the_mixture_is_the_planted_one():
    noise = fit(problem("outliers").X, noise="gaussian_mixture").noise_
    assert noise.weights[noise.is_outlier].sum() == pytest.approx(0.1, abs=0.02)
    assert noise.scales[np.argmax(noise.weights)] == pytest.approx(0.1, rel=0.1)
    assert noise.std == pytest.approx(np.sqrt(0.1 * 100 / 3), rel=0.1)
    assert {candidate.family for candidate in noise.candidates} == {"gaussian_mixture"}


@pytest.mark.parametrize("family", ["auto", *FAMILIES[1:]])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_clean_cells_give_exact_recovery(family, missing):
    planted = problem("clean_cells", missing)
    model = fit(planted.X, noise=family)
    assert model.n_components_ == RANK
    assert relative_error(model.reconstruct(), planted.truth) < 1e-4
    assert relative_error(model.reconstruct(planted.X), planted.truth) < 1e-3


def test_new_rows_are_cleaned_as_well_as_the_training_rows():
    planted = problem("outliers", 0.2, (2 * ROWS, COLUMNS))
    model = fit(planted.X[:ROWS])
    error = rms(model.reconstruct(planted.X[ROWS:]) - planted.truth[ROWS:])
    assert error < 1.3 * rms(model.reconstruct() - planted.truth[:ROWS])


@pytest.mark.parametrize("center", ["features", "both"])
@pytest.mark.parametrize(("noise", "deviation"), [("gaussian", 0.25), ("spikes", 0.25)])
def test_offsets_cost_no_factor_and_are_not_biased_by_missing_values_or_outliers(
    center, noise, deviation
):
    planted, rng = problem(noise, 0.3), np.random.default_rng(1)
    of_columns = rng.normal(50, 10, COLUMNS)
    of_rows = rng.normal(0, 3, (ROWS, 1)) * (center == "both")
    X, truth = planted.X + of_columns + of_rows, planted.truth + of_columns + of_rows
    model = fit(X, center=center)
    assert model.n_components_ == RANK
    allowed = 1.5 * least_squares_error(deviation, 0.6 * X.size, rank=RANK + 1)
    assert rms(model.reconstruct() - truth) < allowed
    assert rms(model.reconstruct(X) - truth) < allowed
    # The scores' sample mean, of size sqrt(RANK / ROWS), cannot be told from an offset.
    assert np.std(model.feature_offsets_ - of_columns) < 4 * np.sqrt(RANK / ROWS)
    assert np.std(model.sample_offsets_ - of_rows[:, 0]) < 4 * np.sqrt(RANK / COLUMNS)


@pytest.mark.parametrize("center", ["features", "both"])
@pytest.mark.parametrize("shape", [(40, 200), (200, 40)], ids=str)
def test_centering_hides_no_factor(center, shape):
    # The means of the columns lie in the span of the components.
    matrices = [make_low_rank(*shape, 3, noise="gaussian", random_state=s).X for s in range(20)]
    assert [fit(X, center=center, noise="gaussian").n_components_ for X in matrices] == [3] * 20


def test_sparse_ratings_are_predicted():
    planted = make_ratings(200, 150, 2, density=0.3, random_state=0)
    model = fit(planted.X, unstored="missing", center="both")
    assert model.n_components_ == 2
    allowed = least_squares_error(np.hypot(0.5, 12**-0.5), planted.X.nnz, (200, 150), 3)
    assert rms(model.reconstruct() - planted.truth) < 1.5 * allowed


@pytest.mark.parametrize(("noise", "deviation"), [("gaussian", 0.25), ("outliers", 0.1)])
def test_columns_in_different_units_are_warned_of_and_then_fitted_alike(noise, deviation):
    planted, units = problem(noise, 0.1), np.logspace(-4, 4, COLUMNS)
    with pytest.warns(BayesMFWarning, match='scale="features"'):
        fit(planted.X * units, max_iter=2, noise="gaussian", scale="global")
    model = fit(planted.X * units, scale="features")
    assert model.n_components_ == RANK
    allowed = 1.5 * least_squares_error(deviation, 0.8 * planted.X.size)
    assert rms(model.reconstruct() / units - planted.truth) < allowed
    assert np.std(np.log(model.noise_.feature_scales / units)) < 0.25


def test_each_column_learns_its_own_noise():
    planted, deviations = problem("gaussian"), np.resize([0.1, 1.0], COLUMNS)
    X = planted.truth + (planted.X - planted.truth) * deviations / 0.25
    model = fit(X, scale="features", noise="gaussian")
    assert rms(np.log(model.noise_.std * model.noise_.feature_scales / deviations)) < 0.3
    one_scale = fit(X, scale="global", noise="gaussian")
    errors = [rms(m.reconstruct() - planted.truth) for m in (model, one_scale)]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.filterwarnings("error::bayesmf.BayesMFWarning")
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_an_ordinary_fit_converges_without_a_warning():
    assert fit(problem("outliers", 0.2).X).converged_


def test_text_is_removed_from_a_picture():
    picture = make_picture(random_state=0)
    X, truth, text = picture.X[::2, ::2], picture.truth[::2, ::2], picture.outliers[::2, ::2]
    model = fit(X, outlier_grid="matrix")
    assert rms(model.reconstruct() - truth) < 0.01  # the noise of one pixel
    assert np.mean((model.outlier_probability(X) > 0.5)[~np.isnan(X)] != text[~np.isnan(X)]) < 0.01


@pytest.mark.parametrize("grid", ["matrix", (16, 20)], ids=str)
def test_a_grid_finds_faint_cells_inside_a_patch(grid):
    # A fifth of a patch's cells are within 2.5 deviations of the truth: only neighbours can tell.
    planted, rng = problem("gaussian", shape=(80, 320), rank=2), np.random.default_rng(1)
    patches = np.zeros((80, 320) if grid == "matrix" else (80, *grid), bool)
    for image in [patches] * 30 if grid == "matrix" else patches[::3]:
        top, left = (rng.integers(size - 8) for size in image.shape)
        image[top : top + 9, left : left + 9] = True
    patches = patches.reshape(80, 320)
    X = with_missing(planted.X + patches * rng.normal(0, 2.5, patches.shape), 0.05)
    mistakes = [
        np.nansum(np.abs(model.outlier_probability(X).round() - patches))
        # With the default noise, images in rows get a video's foreground, which is never faint.
        for model in (fit(X, noise="gaussian_mixture", outlier_grid=own) for own in (grid, None))
    ]
    assert mistakes[0] < 0.75 * mistakes[1]
